"""The analysis page: one file of HTML that needs nothing else."""

import os
from collections.abc import Sequence

from edgewright.files import write_files
from edgewright.report.markup import tag
from edgewright.report.page import page
from edgewright.report.study import Study
from edgewright.report.timeline import trace

Place = str | os.PathLike[str]


def write_report(title: str, studies: Sequence[Study], path: Place, trace_path: Place | None = None) -> None:
    text, events = page(title, studies), trace_path and trace(studies[0])
    write_files(path, {"": text.encode()})
    if trace_path and isinstance(events, bytes):
        write_files(trace_path, {"": events})


def in_notebook(title: str, study: Study) -> str:
    """In a frame, which keeps its style and its script to itself."""
    style = "width:100%;height:720px;border:0"
    return tag("iframe", srcdoc=page(title, [study]), sandbox="allow-scripts allow-downloads", style=style)
