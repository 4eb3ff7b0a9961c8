"""A user's function as IR that still has the shape of its source, with all that it calls put in place."""

import re
from pathlib import Path

from edgewright.errors import InputError
from edgewright.firmware.building import Build
from edgewright.firmware.llvm.passes import after_passes
from edgewright.firmware.llvm.syntax import Function

_UNOPTIMISED = (
    "-O2",
    "-fno-discard-value-names",
    "-Xclang",
    "-disable-llvm-passes",
    "-Xclang",
    "-disable-lifetime-markers",
)
_MOST_NESTED = 16


def unoptimised(build: Build, path: Path, *flags: str) -> str:
    return build.llvm_ir(path, *_UNOPTIMISED, *flags)


def inlined(function: Function, name: str) -> Function:
    """Only its own calls are marked, so the file's other functions stay as they are. Recursion is left."""
    for _ in range(_MOST_NESTED):
        defined = set(re.findall(r"^define [^\n]*?(@[-\w.$]+)\(", function.before + function.after, re.MULTILINE))
        weak = set(re.findall(r"^define weak [^\n]*?(@[-\w.$]+)\(", function.before + function.after, re.MULTILINE))
        for own in (own for own in function if own.callee in weak):
            raise InputError(
                f"{function.line_of(own)} calls {(own.callee or '')[1:]}, which is weak, so that another file may "
                "replace it: call it outside this routine, or define it without that attribute"
            )
        if not any(own.callee in defined for own in function):
            break
        for block in function.blocks.values():
            block[:] = [
                type(own)(own.name, re.sub(r"\)( #\d+)?$", ") alwaysinline", own.text), own.place)
                if own.callee in defined
                else own
                for own in block
            ]
        function = Function(after_passes(str(function), "always_inliner"), name)
    return Function(after_passes(str(function), "sroa"), name)
