"""Where each buffer of an allocated module lies, as the printed library and the board's program have it."""

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import StateOp
from edgewright.ir.graph import interface, module_fact
from edgewright.ir.layers import LayerOp, root_of
from edgewright.ir.tensors import Tensor

_BLOCK_ALIGNMENT, _PORT_ALIGNMENT, _BOARD_WORDS = 64, 8, 8  # as in the board's `main`


def _aligned(address: int, alignment: int) -> int:
    return -(-address // alignment) * alignment


class Addresses:
    """The arena starts at 0, and the state and the caller's buffers follow. Constants start at `constants`."""

    def __init__(self, module: ModuleOp, constants: int, alignment: int) -> None:
        self._state = _aligned(module_fact(module, "arena_bytes", 0), _BLOCK_ALIGNMENT)
        end = self._state + module_fact(module, "state_bytes", 0) + 1 + _BOARD_WORDS
        sizes = {root_of(value): nn.operand_of(value).tensor.nbytes for side in interface(module) for _, value in side}
        self._callers: dict[SSAValue, int] = {}
        for root in sorted(sizes, key=sizes.__getitem__):
            self._callers[root] = _aligned(end, _PORT_ALIGNMENT)
            end = self._callers[root] + sizes[root]
        self._constants: dict[tuple[object, ...], int] = {}
        self._next, self._alignment = constants, alignment

    def _of_value(self, value: SSAValue) -> int:
        root = root_of(value)
        if root in self._callers:
            return self._callers[root]
        if isinstance(root.owner, LayerOp):
            return int(dict(root.owner.fact("offsets", ()))[nn.RESULT])
        offset = getattr(root.owner, "attributes", {})["offset"]
        assert isinstance(offset, Plain)
        return int(offset.data) + self._state * isinstance(root.owner, StateOp)

    def _of_constant(self, tensor: Tensor) -> int:
        key = tensor.data, tensor.element
        if key not in self._constants:
            self._constants[key] = _aligned(self._next, self._alignment)
            self._next = self._constants[key] + tensor.nbytes
        return self._constants[key]

    def of(self, layer: LayerOp, tensors: Collection[Tensor]) -> dict[Tensor, int]:
        """Layers must be asked for in order, and `tensors` be in order of first use: that places the constants."""
        places = dict(layer.fact("offsets", ()))
        places |= {nn.input_name(position): self._of_value(value) for position, value in enumerate(layer.inputs)}
        places[nn.RESULT] = self._of_value(layer.result)
        ordered = sorted(tensors, key=lambda tensor: tensor.name)
        return {t: places[t.name] if t.data is None else self._of_constant(t) for t in ordered}
