"""The analysis page: one file of HTML that needs nothing else."""

import os
from collections.abc import Sequence

from edgewright.files import path_of, write_files
from edgewright.report.markup import tag
from edgewright.report.page import page
from edgewright.report.study import Study
from edgewright.report.timeline import trace

Place = str | os.PathLike[str]


def write_report(title: str, studies: Sequence[Study], path: Place, trace_path: Place | None = None) -> None:
    files = {str(path_of(path)): page(title, studies).encode()}
    write_files(".", files | ({str(path_of(trace_path)): trace(studies[0])} if trace_path else {}))


def in_notebook(title: str, study: Study) -> str:
    """In a frame, which keeps its style and its script to itself."""
    style = "width:100%;height:720px;border:0"
    return tag("iframe", srcdoc=page(title, [study]), sandbox="allow-scripts allow-downloads", style=style)
