"""What each of torch's tensors holds, as operators change them in place.

The tensors are fake: they have torch's own shapes, strides and sharing, and no data. Each has a value in the graph.
A write goes to the tensor that owns the storage, and the other views of it are then read again from there.
"""

from dataclasses import dataclass
from functools import partial

import torch

from edgewright.frontends.algebra import Algebra
from edgewright.frontends.pytorch.call import Value, on_parts
from edgewright.frontends.pytorch.strided import Layout, read_view, write_view
from edgewright.ir.operators.base import require


@dataclass(eq=False)
class Storage:
    layout: Layout
    dtype: torch.dtype
    value: Value
    writes: int = 0


@dataclass(eq=False)
class _View:
    tensor: torch.Tensor  # held, so that its id stays its own
    storage: Storage
    value: Value
    writes: int  # those that `value` reflects
    placed: bool  # whether its strides say where it lies, which they do not if data decides that


def _layout(tensor: torch.Tensor) -> Layout:
    return Layout(tuple(tensor.shape), tuple(tensor.stride()), int(tensor.storage_offset()))


class Memory:
    def __init__(self, g: Algebra) -> None:
        self._g = g
        self._views: dict[int, _View] = {}
        self._storages: dict[int, Storage] = {}

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._views

    def storage_of(self, tensor: torch.Tensor) -> Storage:
        return self._views[id(tensor)].storage

    def bind(self, tensor: torch.Tensor, value: Value, source: torch.Tensor | None = None) -> torch.Tensor:
        """`source` is the operand that it was made from, and so may be a view of."""
        key = tensor.untyped_storage()._cdata
        parent = self._views.get(id(source))
        if key not in self._storages:
            self._storages[key] = Storage(_layout(tensor), tensor.dtype, value)
        storage = self._storages[key]
        placed = tensor.dtype == storage.dtype and not (parent and parent.storage is storage and not parent.placed)
        self._views[id(tensor)] = _View(tensor, storage, value, storage.writes, placed)
        return tensor

    def tie(self, tensor: torch.Tensor, source: torch.Tensor) -> None:
        """Record that a new tensor stands for a view of `source`, at a place that its strides do not tell."""
        view, storage = self._views[id(tensor)], self.storage_of(source)
        view.storage, view.writes, view.placed = storage, storage.writes, False
        self._storages[tensor.untyped_storage()._cdata] = storage

    def read(self, tensor: torch.Tensor) -> Value:
        require(tensor in self, "torch defines it with a tensor whose values are not known")
        view = self._views[id(tensor)]
        if view.writes != (storage := view.storage).writes:
            require(view.placed, "it reads a view of a tensor that has changed since: clone the view")
            view.value = on_parts(partial(read_view, self._g, storage.layout, _layout(tensor)), storage.value)
            view.writes = storage.writes
        return view.value

    def write(self, tensor: torch.Tensor, value: Value) -> None:
        view = self._views[id(tensor)]
        require(view.placed, "it writes through a view that data places, or that has another type: use index_copy_")
        storage = view.storage
        storage.value = on_parts(partial(write_view, self._g, storage.layout, _layout(tensor)), storage.value, value)
        storage.writes += 1
        view.value, view.writes = value, storage.writes

    def as_strided(self, tensor: torch.Tensor) -> Value:
        """The value of a view that only its strides describe."""
        storage = self._storages[tensor.untyped_storage()._cdata]
        require(tensor.dtype == storage.dtype, "it is a view of another type")
        return on_parts(partial(read_view, self._g, storage.layout, _layout(tensor)), storage.value)
