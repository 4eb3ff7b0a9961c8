"""A program's memory as the symbolic engine sees it."""

from collections.abc import Iterator

import numpy as np

from edgewright.analysis.places import ARENA, STATE, Place
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.layers import LayerOp
from edgewright.ir.tensors import Tensor
from edgewright.proofs.probing import symbols_of
from edgewright.proofs.subject import Subject
from edgewright.symbolic.engine import Buffer, Region
from edgewright.toolchain.elf import Image

Written = dict[Region, Array]  # the start and the end of each run of bytes


class Layout:
    """Commands hold addresses, so a chip with units has its memories as the ELF fills them.

    Elsewhere each block and each constant is a region of its own.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject, chip, library = subject, subject.chip, subject.library
        sizes: dict[object, int] = {ARENA: library.arena_bytes, STATE: library.state_bytes}
        sizes.update(library.sections.items())
        sizes |= {value: nn.operand_of(value).tensor.nbytes for value in subject.callers}
        self._constants: dict[Tensor, Buffer] = {}
        self.memories = {m.name: Region(m.name, m.size * m.copies) for m in chip.memories if chip.is_system}
        if not chip.is_system:
            self.blocks = {block: Buffer(Region(str(block), size), 0, size) for block, size in sizes.items()}
            return
        self._image = Image.of(subject.artifact.binary)
        for section in (section for section in self._image.sections if section.content):
            region, start, _ = self._at(section.address, section.size)
            region.set(start, np.frombuffer(section.content, np.uint8))
        symbols = {block: self._image.symbols.get(name) for block, name in symbols_of(subject).items()}
        self.blocks = {block: self._at(at, sizes[block]) for block, at in symbols.items() if at is not None}

    def _at(self, address: int, size: int) -> Buffer:
        starts = self._subject.chip.addresses
        name = max((name for name, start in starts.items() if start <= address), key=starts.__getitem__)
        return Buffer(self.memories[name], address - starts[name], size)

    def buffer(self, place: Place, size: int) -> Buffer:
        region, start, _ = self.blocks[place.block]
        return Buffer(region, start + place.offset, size)

    def constant(self, tensor: Tensor, layer: LayerOp) -> Buffer:
        if self.memories:
            key = tensor.data, tensor.element, dict(layer.fact("stored", ())).get(tensor.name)
            return self._at(self._image.symbols[self._subject.library.constants[key]], tensor.nbytes)
        if tensor not in self._constants:
            self._constants[tensor] = Buffer.holding(tensor.values)
        return self._constants[tensor]

    def address(self, buffer: Buffer) -> int:
        return self._subject.chip.addresses[buffer.region.name] + buffer.start

    @property
    def _regions(self) -> set[Region]:
        return {*self.memories.values(), *(buffer.region for buffer in self.blocks.values())}

    def finish_layer(self) -> Written:
        for constant in self._constants.values():
            constant.region.finish()
        self._constants = {}
        return {region: runs for region in self._regions if (runs := region.finish()).size}

    def forget_buffers(self) -> None:
        for region, start, size in self.blocks.values():
            region.forget(start, start + size)

    def strays(self, written: Written) -> Iterator[str]:
        """The memories in which it wrote what is not the model's: code, constants, a stack, or someone else's."""
        chip = self._subject.chip
        for region, runs in written.items() if self.memories else ():
            private = chip.memory(region.name).host is None and not self._image.within(*self._span(region)).sections
            own = [(start, start + size) for where, start, size in self.blocks.values() if where is region]
            left = np.diff(runs).sum() - sum(np.diff(np.clip(runs, *span)).sum() for span in own)
            if left and not private:
                yield region.name

    def _span(self, region: Region) -> tuple[int, int]:
        return self._subject.chip.addresses[region.name], region.size


def overlaps(written: Written, buffer: Buffer) -> bool:
    runs = written.get(buffer.region)
    return runs is not None and bool(((runs[:, 0] < buffer.start + buffer.size) & (runs[:, 1] > buffer.start)).any())
