"""How far along the pipeline a module is."""

from typing import Literal, get_args

from xdsl.dialects.builtin import ModuleOp

from edgewright.errors import InputError
from edgewright.ir.graph import module_fact

Form = Literal["operators", "kernels", "settled", "priced", "mapped", "planned", "loops", "allocated"]
FORMS: tuple[Form, ...] = get_args(Form)


def form_of(module: ModuleOp) -> Form:
    form: Form = module_fact(module, "form", "operators")
    return form


def has_loops(module: ModuleOp) -> bool:
    """Until it has, the evaluator can run it."""
    return form_of(module) in ("loops", "allocated")


def passes_done(module: ModuleOp) -> tuple[str, ...]:
    return tuple(module_fact(module, "passes", ()))


def require_operators(module: ModuleOp, purpose: str) -> ModuleOp:
    if form_of(module) != "operators":
        raise InputError(
            f"{purpose} needs the model's operators, and this IR holds what `{passes_done(module)[-1]}` left: "
            "give the model itself, or save it with `opt --until rewrite`"
        )
    return module
