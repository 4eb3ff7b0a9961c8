"""The `signs` stage: tensors that feed sums are kept with the signedness that the units take, which costs nothing."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel, kernels, map_kernels
from edgewright.ir.layers import LayerOp, ViewOp, layers, only_for_layers, root_of
from edgewright.ir.scalar import Expr, apply
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import reductions, rewrite
from edgewright.mapping.products import Products
from edgewright.system.hardware import Hardware


@dataclass(frozen=True)
class ChooseSigns(ModulePass):
    """Move a tensor's values by half their range. Its writer's and its readers' zero points absorb that."""

    name = "signs"
    hardware: Hardware

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        roles = (role for role in (*self.hardware.roles, *self.hardware.spread) if role.kind == "contraction")
        taken = {role.source.view.element for role in roles if role.source}
        summed = {root_of(value) for layer in layers(op) for value in _summed_inputs(layer)}
        for layer in layers(op):
            own = nn.operand_of(layer.result).element
            other = Element(own.bits, not own.signed)
            if layer.result in summed and only_for_layers(layer.result) and own not in taken and other in taken:
                _retype(layer, {nn.RESULT}, other)
                _retype_readers(layer.result, other)
                if known := layer.fact("range", None):
                    layer.record(range=[end + other.lo - own.lo for end in known])


def _summed_inputs(layer: LayerOp) -> list[SSAValue]:
    sums = [Products.of(found) for kernel in kernels(layer.body) for found in reductions(kernel.value)]
    names = {products.access.attr.name for products in sums if products and not products.access.real}
    return [value for position, value in enumerate(layer.inputs) if nn.input_name(position) in names]


def _retype_readers(value: SSAValue, element: Element) -> None:
    for user in dict.fromkeys(use.operation for use in value.uses):
        if isinstance(user, ViewOp):
            _retype_readers(user.result, element)
        else:
            assert isinstance(user, LayerOp)
            _retype(user, {nn.input_name(n) for n, operand in enumerate(user.inputs) if operand is value}, element)
    Rewriter.replace_value_with_new_type(value, type_of(replace(nn.operand_of(value), element=element, quant=None)))


def _retype(layer: LayerOp, names: set[str], element: Element) -> None:
    def moved(tensor: Tensor) -> tuple[Tensor, int]:
        by = element.lo - tensor.element.lo
        return replace(
            tensor, element=element, limits=tensor.limits and (tensor.limits[0] + by, tensor.limits[1] + by)
        ), by

    def reread(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None or expr.attr.name not in names:
            return expr
        tensor, by = moved(expr.attr)
        return read(tensor, index_of(expr), guard_of(expr), outside_of(expr) + by) - by

    def changed(kernel: Kernel) -> list[Kernel]:
        kernel = kernel.mapped(lambda root: rewrite(root, lambda expr: expr if expr.constant else None, reread))
        if kernel.output.name not in names:
            return [kernel]
        tensor, by = moved(kernel.output)
        return [replace(kernel, output=tensor, value=_raised(kernel.value, by))]

    layer.body = map_kernels(layer.body, changed)


def _raised(value: Expr, by: int) -> Expr:
    if value.op in ("min", "max") and value.args[1].op == "const":
        return apply(value.op, _raised(value.args[0], by), value.args[1] + by)
    return value + by
