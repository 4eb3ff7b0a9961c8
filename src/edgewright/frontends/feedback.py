"""Tying an output back to an input, so that the program keeps it between calls."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.errors import InputError
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import KeepOp
from edgewright.ir.graph import (
    Builder,
    interface,
    main_function,
    module_fact,
    record,
    returned,
    set_interface,
    state_op,
)
from edgewright.ir.operators import Reshape


def feed_back(module: ModuleOp, pairs: Mapping[str, str]) -> None:
    """Both leave the interface, and the state starts at zero."""
    inputs, outputs = interface(module)
    tied = module_fact(module, "fed_back", ())
    pairs = {source: target for source, target in pairs.items() if (source, target) not in tied}
    record(module, fed_back=[*tied, *pairs.items()])
    block, end = main_function(module).body.block, returned(module)
    builder = Builder(lambda op: Rewriter.insert_op(op, InsertPoint.before(end)))
    _require_known(pairs, [name for name, _ in outputs], [name for name, _ in inputs])
    arguments = dict(zip((name for name, _ in inputs), block.args))
    for source, target in pairs.items():
        argument = arguments[target]
        value = end.operands[[name for name, _ in outputs].index(source)]
        old, new = nn.operand_of(argument), nn.operand_of(value)
        alike = old.element == new.element and (old.quant == new.quant or None in (old.quant, new.quant))
        sizes = [[extent for extent in operand.shape if extent != 1] for operand in (old, new)]
        if not alike or sizes[0] != sizes[1] or not old.size or source in dict(module_fact(module, "varying", ())):
            raise InputError(
                f"the output {source!r} ({new}) cannot be fed back to {target!r} ({old}): "
                "they need the same type, scale and fixed shape"
            )
        state = state_op(old, np.full(old.shape, old.zero_point, old.element.dtype))
        state.attributes["ports"] = Plain((source, target))
        Rewriter.insert_op(state, InsertPoint.at_start(block))
        builder.sources = (source,)
        kept = builder.apply(Reshape(old.shape), value, like=replace(old, data=None))
        builder.add(KeepOp.create(operands=[state.result, kept]))
        argument.replace_all_uses_with(state.result)
        block.erase_arg(argument)
    end.operands = [value for (name, _), value in zip(outputs, end.operands) if name not in pairs]
    names = [name for name, _ in inputs if name not in pairs.values()], [n for n, _ in outputs if n not in pairs]
    set_interface(main_function(module), *names)


def _require_known(pairs: Mapping[str, str], outputs: list[str], inputs: list[str]) -> None:
    for side, names, known in ("output", pairs, outputs), ("input", pairs.values(), inputs):
        for name in (name for name in names if name not in known):
            raise InputError(
                f"state ties an output to an input, in that order, and {name!r} is not an {side}: "
                f"the {side}s are {', '.join(map(repr, known))}"
            )
    if len(set(pairs.values())) < len(pairs):
        raise InputError("state ties two outputs to one input: keep one")
    if pairs and set(outputs) <= set(pairs):
        raise InputError("state ties every output back, which leaves the program none: keep one")
