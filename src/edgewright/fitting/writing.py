"""A fitted chip as a description, which builds on the one that was measured."""

import os
from collections.abc import Mapping
from pathlib import Path

from edgewright.errors import InputError
from edgewright.files import require_writable, write_files

_HEAD = '"""A chip with costs that were fitted to measurements."""\n'
_BODY = """
{imports}import edgewright as ew


def chip(**parameters):
    described = ew.target({target}, **{settings!r} | parameters)
    return described.with_costs({{
{costs}    }})
"""


def _is_fitted(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(len(_HEAD)) == _HEAD


def require_free(output: Path, target: str) -> None:
    """It replaces only an earlier fit, and none that the target may be built on."""
    if output.suffix != ".py":
        raise InputError(f"{output} would be a description, so its name must end in .py")
    require_writable(output)
    if output.exists() and (not _is_fitted(output) or _is_fitted(Path(target))):
        raise InputError(f"{output} exists, and may be a description that is still needed: give -o a new name")


def write_description(output: Path, target: str, settings: Mapping[str, object], costs: Mapping[str, float]) -> None:
    named, imports = repr(target), ""
    if target.endswith(".py") or os.sep in target:
        named = f"Path(__file__).parent / {os.path.relpath(target, output.parent)!r}"
        imports = "from pathlib import Path\n\n"
    listed = "".join(f"        {name!r}: {value!r},\n" for name, value in costs.items())
    text = _HEAD + _BODY.format(imports=imports, target=named, settings=dict(settings), costs=listed)
    write_files(output.parent, {output.name: text.encode()})
