"""A list of passes as data: checking that it makes sense, and running it."""

import difflib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.errors import EdgewrightError, InputError, ModelError
from edgewright.ir.forms import Form, form_of, passes_done
from edgewright.ir.graph import module_fact, record
from edgewright.ir.soundness import require_sound
from edgewright.steering.blame import at_its_line
from edgewright.steering.promises import require_promises_kept


class Stage(NamedTuple):
    """An `analysis` changes no code, and is run again after a change that we did not make."""

    work: ModulePass
    summary: str
    takes: tuple[Form, ...]
    gives: Form | None = None
    portable: bool = False  # what it leaves suits every target
    analysis: bool = False
    usual: bool = True  # or it runs only where it is named

    @property
    def name(self) -> str:
        return self.work.name


@dataclass(frozen=True)
class OwnPass:
    """An expert's pass. Nothing tells all that it depends on, so no two are alike to the cache."""

    name: str
    run: Callable[[Context, ModuleOp], object] = field(repr=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


Step = Stage | OwnPass
PORTABLE = ""  # as the name to stop at: before the first pass that binds the IR to its target


def as_passes(given: object) -> tuple[str | OwnPass, ...]:
    """From what the user gave as `passes`."""

    def one(item: object) -> str | OwnPass:
        if isinstance(item, type) and issubclass(item, ModulePass):
            raise InputError(f"passes takes an instance of a pass: write {item.__name__}()")
        if isinstance(item, ModulePass):
            return OwnPass(item.name, item.apply)
        if callable(item):
            return OwnPass(getattr(item, "__name__", "a function"), lambda _, module: item(module))
        if not isinstance(item, str):
            raise InputError(f"a pass is a name, an xDSL ModulePass or a function of the module; not {item!r}")
        return item

    if not isinstance(given, list | tuple):
        raise InputError("passes is a list of names and passes: start from edgewright.passes(target)")
    return tuple(map(one, given))


def stage_named(name: str, stages: Sequence[Stage]) -> Stage:
    known = {stage.name: stage for stage in stages}
    if name not in known:
        hint = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(name, known, n=1))
        raise InputError(f"this target has no pass {name!r}. {hint}Its passes are {', '.join(known)}")
    return known[name]


def remaining(
    module: ModuleOp, stages: Sequence[Stage], wanted: Sequence[object] | None, until: str | None
) -> list[Step]:
    """The steps to `until`, or to the end: those `wanted`, or else the target's own, less those that it has had."""
    done, names = passes_done(module), [stage.name for stage in stages]
    if wanted is None:
        ahead = stages[max((names.index(name) + 1 for name in done if name in names), default=0) :]
        wanted = [stage.name for stage in ahead if stage.usual or stage.name == until]
    else:
        wanted = list(wanted)
        for name in (name for name in done if name in wanted):
            if late := [item.name for item in wanted[: wanted.index(name)] if isinstance(item, OwnPass)]:
                raise InputError(
                    f"the pass {late[0]} stands before {name}, which this IR has had: move it, or save earlier"
                )
            wanted.remove(name)
    steps = [item if isinstance(item, OwnPass) else stage_named(str(item), stages) for item in wanted]
    steps = steps if until is None else steps[: _count_until(until, [step.name for step in steps], done, stages)]
    ours = [step for step in steps if isinstance(step, Stage)]
    if _form_after(ours, form_of(module), done, stages) != "allocated" and until is None:
        seen = {*done, *(step.name for step in ours)}
        missing = [stage.name for stage in stages if stage.gives not in (None, "mapped") and stage.name not in seen]
        raise InputError(f"the passes stop short of C: add {', '.join(missing)}. To stop early, use `opt`")
    return steps


def _count_until(until: str, ahead: list[str], done: Sequence[str], stages: Sequence[Stage]) -> int:
    if until == PORTABLE:
        portable = {stage.name for stage in stages if stage.portable}
        bound = {stage.name for stage in stages} - portable
        return next((position for position, name in enumerate(ahead) if name in bound), len(ahead))
    if until in ahead:
        return len(ahead) - ahead[::-1].index(until)
    if until == ("import", *done)[-1]:
        return 0
    if until == "import" or until in done:
        raise InputError(f"this IR is past {until} already: stop at a later pass, or start from the model")
    raise InputError(f"{stage_named(until, stages).name} is not among the passes that run: add it, or stop at another")


def _form_after(steps: Sequence[Stage], form: Form, done: Sequence[str], stages: Sequence[Stage]) -> Form:
    makers = {stage.gives: stage.name for stage in stages}
    seen = list(done)
    for step in steps:
        if step.name in seen and not (step.portable or step.analysis):
            raise InputError(f"the pass {step.name} can run only once: leave the second out")
        if form not in step.takes:
            names = [stage.name for stage in stages]
            if form in makers and names.index(makers[form]) > names.index(step.name):
                raise InputError(f"the pass {step.name} cannot follow {makers[form]}: move it before that")
            needed = next(makers[taken] for taken in step.takes if taken in makers)
            raise InputError(f"the pass {step.name} needs {needed} before it: add that, or move {step.name} after it")
        form, seen = step.gives or form, [*seen, step.name]
    return form


@contextmanager
def doubting(module: ModuleOp, stage: str) -> Iterator[None]:
    """A failure on IR that someone else has changed is put down to that change."""
    try:
        yield
    except (EdgewrightError, MemoryError):
        raise
    except Exception as problem:
        if not (changer := module_fact(module, "changed_by", "")):
            raise
        raise ModelError(
            f"{stage} cannot take the IR as {changer} left it ({type(problem).__name__}: {problem}): "
            "undo the last change, or make it at an earlier stage"
        ) from problem


def reanalyse(module: ModuleOp, stages: Sequence[Stage], context: Context) -> None:
    for stage in (stage for stage in stages if stage.analysis and stage.name in passes_done(module)):
        with doubting(module, f"the pass {stage.name}"):
            stage.work.apply(context, module)
    with doubting(module, "the compiler"):
        require_promises_kept(module)


def run_step(step: Step, module: ModuleOp, stages: Sequence[Stage], context: Context) -> None:
    if isinstance(step, Stage):
        with doubting(module, f"the pass {step.name}"):
            step.work.apply(context, module)
        record(module, passes=[*passes_done(module), step.name], form=step.gives or form_of(module))
        return
    with at_its_line(f"the pass {step.name}"):
        given = step.run(context, module)
    if isinstance(given, ModuleOp) and given is not module:
        raise InputError(f"the pass {step.name} returns another module: change the one that it is given, in place")
    require_sound(module, f"the IR that the pass {step.name} left")
    record(module, changed_by=f"the pass {step.name}")
    reanalyse(module, stages, context)
