"""From C files and what is fixed, to the smallest program that we can make of them."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgewright.errors import InputError
from edgewright.firmware.llvm.modules import Module, names_in
from edgewright.firmware.llvm.passes import after_passes
from edgewright.firmware.trimming.constants import Constants
from edgewright.firmware.trimming.fixing import OPTIONS, Fixed, prepared, runtime
from edgewright.firmware.trimming.following import Follower
from edgewright.firmware.trimming.making import Maker, library_names, stored_bytes
from edgewright.firmware.trimming.memory import ARGUMENTS
from edgewright.firmware.trimming.residual import Mixed, Residual

_MOST_LINES, _DEEPEST = 2_000_000, 20_000  # of IR; frames of Python
_TEXTS = (ARGUMENTS, "@ew_word_", "@ew_content_", "@ew_setting_")
_CALLED_FROM_OUTSIDE = re.compile(r"^@_|(Handler|Callback|_handler|_isr|_vect)$")  # as vendors' libraries name them
_CHANGING_SETTINGS = "@setenv", "@putenv", "@unsetenv", "@clearenv"


@dataclass(frozen=True)
class Trimmed:
    content: bytes
    own_bytes: tuple[int, int]  # before and after
    linked_bytes: tuple[int, int] | None
    dead: Sequence[str]  # functions that the program named, and that no longer run
    unused: Sequence[str]  # functions that other files could have called, and that nothing here names
    unrolled: bool
    free_environment: Sequence[str]
    only_fails: bool  # it can end, but never with status 0

    def to_dict(self) -> dict[str, Any]:
        sizes = {"bytes": self.own_bytes, "linked_bytes": self.linked_bytes or (None, None)}
        found = {f"{when}{name}": size for name, pair in sizes.items() for when, size in zip(("original_", ""), pair)}
        return found | {name: getattr(self, name) for name in ("dead", "unused", "unrolled", "free_environment")}

    def __str__(self) -> str:
        sizes = {"of its own": self.own_bytes, "with the C library": self.linked_bytes}
        lines = [
            f"{new:,} bytes {what}, from {old:,}: {abs(1 - new / old):.1%} {'less' if new <= old else 'more'}"
            for what, pair in sizes.items() if pair for old, new in [pair]
        ]  # fmt: skip
        lists = {
            "never called now": self.dead,
            "dropped, as nothing here calls them (--keep keeps one)": self.unused,
            "still read from the environment (--env fixes one, and may free more)": self.free_environment,
        }
        return "\n".join([*lines, *(f"{title}: {_some(names)}" for title, names in lists.items() if names)])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)


@contextmanager
def _deep_calls() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _DEEPEST))
    try:
        yield
    except RecursionError:
        raise InputError("the program's calls are nested too deeply to follow: keep them under 2,000 deep") from None
    finally:
        sys.setrecursionlimit(before)


def trim(
    maker: Maker, paths: Sequence[Path], fixed: Fixed, keep: Collection[str], linked: bool, seconds: float,
    step: Callable[[str], object] = lambda _: None,
) -> Trimmed:  # fmt: skip
    step("compiling")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        first, *others = pool.map(maker.llvm_ir, paths)
    if sum(text.count("\n") for text in (first, *others)) > _MOST_LINES:
        raise InputError(f"the program is more than {_MOST_LINES:,} lines of LLVM IR, which is the limit")
    original = Module(after_passes(first, linked=others))
    _require_suitable(original, paths, fixed, keep)
    kept = {f"@{name}" for name in keep} | _known_outside(original)
    for function in (original.function(name) for name in kept if name in original.definitions):
        for own in (own for own in function if own.callee == "@main"):
            raise InputError(f"{function.line_of(own)} calls main: leave the start-up code out, and link it afterwards")
    ours = maker.llvm_ir(runtime(fixed, len(original.function("@main").parameters)))
    module = Module(after_passes(prepared(original, fixed), "sroa", "simplify_cfg", "lcssa", linked=[ours]))
    step("following the program")
    with _deep_calls():
        residuals, follower = _residuals(module, fixed, kept, seconds)
    step("optimising")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        before, *objects = pool.map(
            lambda text: maker.optimised(text, {"@main", *kept}), [original.text, *residuals.values()]
        )
    after, unrolled = min(zip(objects, residuals), key=lambda own: stored_bytes(own[0].object))
    step("linking; the first time, the C library is built too")
    programs = [maker.program(own, paths) for own in (before, after)] if linked else None
    named = {
        name
        for text in (*original.definitions.values(), *(v.value for v in original.variables.values()))
        for name in names_in(text.partition("\n")[2] or text)
    }
    gone = [name for name in original.definitions if name not in follower.reached and name != "@main"]
    return Trimmed(
        programs[1] if programs else after.object, (stored_bytes(before.object), stored_bytes(after.object)),
        (programs and (stored_bytes(programs[0]), stored_bytes(programs[1]))) or None,
        [name[1:] for name in gone if name in named], [name[1:] for name in gone if name not in named], unrolled,
        sorted(map(os.fsdecode, follower.library.free_environment)),
        bool(follower.statuses) and all(isinstance(own, int) and own % 256 for own in follower.statuses),
    )  # fmt: skip


def _require_suitable(module: Module, paths: Sequence[Path], fixed: Fixed, keep: Collection[str]) -> None:
    if "@main" not in module.definitions:
        raise InputError(f"{', '.join(map(str, paths))}: there is no main: give all the files of a whole program")
    for name in (name for name in keep if f"@{name}" not in (*module.definitions, *module.variables)):
        raise InputError(f"--keep {name}: the program has no function or variable of that name")
    for name in (name for name in (*module.definitions, *module.variables) if name.startswith("@ew_")):
        raise InputError(f"the program defines {name[1:]}, and trim needs the names that begin with ew_: rename it")
    for _, function in module.functions() if fixed.environment else ():
        for own in (own for own in function if own.callee in _CHANGING_SETTINGS):
            raise InputError(f"{function.line_of(own)} changes the environment: leave --env out")


def _known_outside(module: Module) -> set[str]:
    """What a linker script, the hardware, assembly, the C library or calls that the compiler adds may refer to."""
    assembly = " ".join(re.findall(r'\basm (?:[a-z]+ )*("[^"]*")', module.text))
    words = {f"@{word}" for word in re.findall(r"\w+", re.sub(r"\\[0-9A-F]{2}", " ", assembly))}
    heads = {name: text.partition("\n")[0] for name, text in module.definitions.items()}
    found = {name for name, head in heads.items() if '"interrupt"' in module.attributes(name) or " section " in head}
    found |= {name for name, own in module.variables.items() if ', section "' in own.line or name.startswith("@llvm.")}
    shared = {name for name, head in heads.items() if not head.startswith("define internal")}
    shared |= {name for name, own in module.variables.items() if not own.linkage.startswith(("internal", "private"))}
    standard = {f"@{name}" for name in library_names().difference(OPTIONS)}
    found |= {name for name in shared if name in standard or _CALLED_FROM_OUTSIDE.search(name)}
    return found | words & {*heads, *module.variables} - {"@main"}


def _residuals(module: Module, fixed: Fixed, kept: Collection[str], seconds: float) -> tuple[dict[bool, str], Follower]:
    """The program with its parsing unrolled, and without; and what has followed it."""
    constants = Constants(module)
    things = constants.things
    for name, thing in things.items():
        thing.is_text = name.startswith(_TEXTS)
    follower = Follower(module, constants, fixed.file_names, fixed.sure_memory, seconds)
    foreign = (
        name for name, own in module.variables.items()
        if not own.value or own.sort in ("alias", "ifunc") or "thread_local" in own.linkage
    )  # fmt: skip
    main = follower.run("@main", [things[name] for name in (*kept, *foreign) if name in things])
    for path in follower.streams.unopened:
        raise InputError(
            f"--file {os.fsdecode(path)}: the program does not open a file by that name with fopen or open, as far "
            "as can be known: spell it as the program does, and fix what gives the name"
        )
    found, refusals = {}, []
    for unrolled in (True, False):
        try:
            found[unrolled] = Residual(module, constants, main, follower.shared, unrolled).text
        except Mixed as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found, follower
