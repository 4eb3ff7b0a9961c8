"""Writing MLIR's text: values, types, literals, and the `tensor` operations that only move data."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from edgewright.ir.elements import Array, Element
from edgewright.ir.operators.base import Shape
from edgewright.ir.tensors import Tensor

_ESCAPED = re.compile(rb"[^ !#-\[\]-~]")


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    shape: Shape = ()
    scalar: bool = False

    @property
    def type(self) -> str:
        return self.element if self.scalar else tensor_type(self.shape, self.element)


def tensor_type(shape: Sequence[int], element: str) -> str:
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def signless(element: Element) -> str:
    """One-bit weights are widened, as MLIR's versions disagree on how `i1` data is laid out."""
    stored = element.stored
    return "f32" if stored.real else f"i{stored.bits if stored.bits > 1 else 8}"


def names(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Iterable[Value]) -> str:
    return ", ".join(value.type for value in values)


def typed(values: Sequence[Value]) -> str:
    return f"{names(values)} : {types(values)}" if values else ""


def declared(values: Iterable[Value]) -> str:
    return ", ".join(f"{value.name}: {value.type}" for value in values)


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def quoted(text: str) -> str:
    content = _ESCAPED.sub(lambda found: b"\\%02X" % found[0][0], text.encode(errors="replace"))
    return f'"{content.decode()}"'


def dictionary(attributes: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{key} = {value}' for key, value in attributes.items())}}}"


def float_literal(value: float) -> str:
    """Nine digits tell all float32 values apart. Infinities and NaN have no spelling but their bits."""
    return f"{value:.8e}" if math.isfinite(value) else f"0x{int(np.float32(value).view(np.uint32)):08X}"


def dense(values: Array, shape: Shape, element: Element) -> str:
    """Stored values, in hexadecimal. One value stands for all."""
    if 1 < element.bits < 8:
        values = values.view(np.uint8) & ((1 << element.bits) - 1)
    content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return f'dense<"0x{content.hex().upper()}"> : {tensor_type(shape, signless(element))}'


class Writer:
    """The body of one function. Weights are gathered at its start, where every region sees them."""

    def __init__(self) -> None:
        self._weight_lines: list[str] = []
        self._lines: list[str] = []
        self._weights: dict[tuple[object, ...], Value] = {}
        self._numbers = itertools.count()
        self._indent = "  "

    @property
    def lines(self) -> list[str]:
        return [*self._weight_lines, *self._lines]

    def line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    @contextmanager
    def region(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening)
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        if closing:
            self.line(closing)

    def fresh(self, element: str, shape: Sequence[int] | None = None) -> Value:
        return Value(f"%v{next(self._numbers)}", element, tuple(shape or ()), scalar=shape is None)

    def like(self, values: Iterable[Value]) -> list[Value]:
        return [self.fresh(value.element, None if value.scalar else value.shape) for value in values]

    def op(self, text: str, element: str, shape: Sequence[int] | None = None) -> Value:
        """An operation with one result, whose type is the last thing that it spells."""
        result = self.fresh(element, shape)
        self.line(f"{result.name} = {text} {result.type}")
        return result

    def literal(self, value: float, element: str) -> Value:
        if element == "f32":
            return self.op(f"arith.constant {float_literal(value)} :", element)
        half = 1 << (63 if element == "index" else int(element[1:]) - 1)
        return self.op(f"arith.constant {(int(value) + half) % (2 * half) - half} :", element)

    def weights(self, tensor: Tensor) -> Value:
        assert tensor.data is not None
        key = tensor.data, tensor.shape, tensor.element
        if key not in self._weights:
            self._weights[key] = value = self.fresh(signless(tensor.element), tensor.shape)
            content = dense(tensor.data.values[: 1 if tensor.data.uniform else None], tensor.shape, tensor.element)
            self._weight_lines.append(f"  {value.name} = arith.constant {content}")
        return self._weights[key]

    def empty(self, shape: Sequence[int], element: str) -> Value:
        return self.op("tensor.empty() :", element, shape)

    def filled(self, shape: Sequence[int], element: str, value: float) -> Value:
        operands = f"ins({typed([self.literal(value, element)])}) outs({typed([self.empty(shape, element)])})"
        return self.op(f"linalg.fill {operands} ->", element, shape)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        """By way of one dimension, which serves for every pair of shapes."""
        if value.shape == shape:
            return value
        for target in (math.prod(shape),), shape:
            if value.shape != target:
                rank = max(len(value.shape), len(target))
                groups = listed([listed(range(rank))] if value.shape and target else [])
                if len(target) < rank:
                    text = f"tensor.collapse_shape {value.name} {groups}"
                else:
                    text = f"tensor.expand_shape {value.name} {groups} output_shape {listed(target)}"
                value = self.op(f"{text} : {value.type} into", value.element, target)
        return value

    def padded(self, value: Value, before: Sequence[int], after: Sequence[int], fill: float) -> Value:
        result = self.fresh(value.element, list(map(sum, zip(value.shape, before, after))))
        constant = self.literal(fill, value.element)
        opening = f"{result.name} = tensor.pad {value.name} low{listed(before)} high{listed(after)} {{"
        with self.region(opening, f"}} : {value.type} to {result.type}"):
            self.line(f"^bb0({declared(self.fresh('index') for _ in value.shape)}):")
            self.line(f"tensor.yield {typed([constant])}")
        return result

    def sliced(self, value: Value, offsets: Sequence[object], sizes: Shape) -> Value:
        window = f"{listed(offsets)} {listed(sizes)} {listed(1 for _ in sizes)}"
        return self.op(f"tensor.extract_slice {value.name}{window} : {value.type} to", value.element, sizes)

    def inserted(self, part: Value, whole: Value, offsets: Sequence[object], strides: Sequence[int]) -> Value:
        window = f"{listed(offsets)} {listed(part.shape)} {listed(strides)}"
        text = f"tensor.insert_slice {part.name} into {whole.name}{window} : {part.type} into"
        return self.op(text, whole.element, whole.shape)

    def extracted(self, value: Value, index: Sequence[Value]) -> Value:
        result = self.fresh(value.element)
        self.line(f"{result.name} = tensor.extract {value.name}[{names(index)}] : {value.type}")
        return result

    @contextmanager
    def counting(self, count: int, initial: Sequence[Value]) -> Iterator[tuple[Value, list[Value], list[Value]]]:
        """An `scf.for`, which the caller ends. Gives the counter, the carried values, and the results."""
        start, stop, step = (self.literal(number, "index").name for number in (0, count, 1))
        counter, carried, results = self.fresh("index"), self.like(initial), self.like(initial)
        pairs = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(carried, initial))
        opening = f"scf.for {counter.name} = {start} to {stop} step {step} iter_args({pairs}) -> ({types(results)})"
        with self.region(f"{names(results)} = {opening} {{"):
            yield counter, carried, results
