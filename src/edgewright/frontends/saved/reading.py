"""From a saved file back to a module."""

from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.rewriter import Rewriter

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.custom import custom_layers
from edgewright.frontends.saved.layout import from_bytes
from edgewright.frontends.source import Given
from edgewright.ir import nn
from edgewright.ir.attributes import Plain, operand_from, plain_value
from edgewright.ir.graph import module_fact, record
from edgewright.ir.parsing import context, parse
from edgewright.ir.soundness import require_main, require_sound


def parsed(name: str, content: bytes) -> tuple[ModuleOp, bool]:
    """With whether it has been edited."""
    text, weights, edited = from_bytes(name, content)
    module = parse(name, text, context(allow_unregistered=True), ModelError)
    del weights  # a handle finds them only while they are held
    require_main(module, name)
    return module, edited


def read(name: str, content: bytes, given: Given) -> ModuleOp:
    module, edited = parsed(name, content)
    if edited:
        for op in [op for op in module.walk() if isinstance(op, UnregisteredOp)]:
            _define(op, module, name, given)
        require_sound(module, name)
        record(module, changed_by=f"the edit of {name}", stale=True)
    return module


def _define(op: UnregisteredOp, module: ModuleOp, file: str, given: Given) -> None:
    """An expert's operator, written into the file by its name."""
    name, notes = op.op_name.data, list(module_fact(module, "notes", ()))
    if (key := given.key_for(name, name.rpartition(".")[2])) is None:
        raise ModelError(f"{file}: there is no operation {name}: correct its name, or define it and give --rules")
    try:
        fields = (op.attributes | op.properties).items()
        options = {key: plain_value(value) for key, value in fields if key not in ("op_name__", "sources", "tensor")}
        results = [operand_from(result.type) for result in op.results]
        made = custom_layers(given.operators[key], name, op.operands, results, options, notes.append)
    except Unsupported as problem:
        raise ModelError(f"{file}: {name}: {problem}") from None
    for layer in made:
        layer.attributes["sources"] = Plain(nn.sources_of(op) or (name,))
    Rewriter.replace_op(op, made, [layer.result for layer in made])
    record(module, notes=notes)
