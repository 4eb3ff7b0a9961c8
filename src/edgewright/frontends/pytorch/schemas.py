"""What torch knows of its own operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from edgewright.errors import IllShaped, Unsupported
from edgewright.ir.operators.base import require

Arguments = Mapping[str, Any]

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_REJECTIONS = RuntimeError, LookupError, ValueError, TypeError, AttributeError, AssertionError, ArithmeticError
_RANDOM = "it draws random numbers: call .eval() on the module before exporting it, or pass the noise as an input"


def by_torch(function: Callable[..., Any], args: Sequence[Any], kwargs: Arguments) -> Any:
    """Torch's complaints become refusals."""
    try:
        return function(*args, **kwargs)
    except _REJECTIONS as problem:
        reason = str(problem).strip().partition("\n")[0] or type(problem).__name__
        raise (Unsupported if isinstance(problem, NotImplementedError) else IllShaped)(reason) from None


def registered(target: str) -> OpOverload | None:
    space, name, overload, *_ = (*target.split("."), "default", "")
    try:
        found = getattr(getattr(getattr(torch.ops, space), name), overload)
    except (AttributeError, RuntimeError):
        return None
    return found if isinstance(found, OpOverload) else None


def require_typed(op: OpOverload, args: Sequence[Any], kwargs: Arguments) -> None:
    """Without running it."""
    fits = by_torch(torch._C._check_schema_allow_fake_script_object, [op._schema, *args], kwargs)
    require(fits, f"its arguments do not suit {op._schema}")


def decomposition_of(op: OpOverload) -> Callable[..., Any] | None:
    """A function that does the same with other operators."""
    if torch._C._dispatch_has_kernel(op._name) and op.has_kernel_for_dispatch_key(_COMPOSITE):
        return op.decompose
    require(torch.Tag.nondeterministic_seeded not in op.tags, _RANDOM)
    return decomposition_table.get(op)


def pure_form(op: OpOverload) -> OpOverload:
    """Of an operator that writes to its first argument or to `out`: the one that returns the result instead."""
    space, _, name = str(op.overloadpacket).partition(".")
    require(torch.Tag.nondeterministic_seeded not in op.tags or "dropout" in name, _RANDOM)
    pure = name.replace("__i", "__", 1) if name.startswith("__i") else name.removesuffix("_")
    packet = None if pure in ("resize", "resize_as", "set") else getattr(getattr(torch.ops, space), pure, None)
    kinds = [str(argument.type) for argument in op._schema.arguments if argument.name != "out"]
    for form in (getattr(packet, overload) for overload in (packet.overloads() if packet else ())):
        if isinstance(form, OpOverload) and [str(argument.type) for argument in form._schema.arguments] == kinds:
            return form
    raise Unsupported("this operator is not supported")
