"""A StableHLO module as plain data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from edgewright.errors import Unsupported
from edgewright.frontends.source import MAX_NODES
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import Shape, require

_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "index": np.int64,
    **{f"{sign}i{bits}": f"{sign.strip('s')}int{bits}" for sign in ("", "s", "u") for bits in (8, 16, 32, 64)},
    **{f"{sign}i{bits}": getattr(ml_dtypes, f"{sign}int{bits}") for sign in ("", "u") for bits in (2, 4)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    **{f"f8{name}": getattr(ml_dtypes, f"float8_{name.lower()}") for name in ("E4M3FN", "E4M3", "E5M2", "E3M4")},
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}
_LOCATION_PART = re.compile(r'"((?:[^"\\]|\\.)*)"(?::(\d+))?|(#\w+)')
_MAX_HOPS = 16
MAX_OPS = 10 * MAX_NODES  # a layer takes several


def dtype_named(element: str) -> np.dtype[Any]:
    require(element in _DTYPES, f"tensors of {element[:80]} are not supported")
    dtype: np.dtype[Any] = np.dtype(_DTYPES[element])
    return dtype


@dataclass(frozen=True)
class Type:
    """A tensor, or if it has `members` a tuple. A token carries nothing, and so is an empty tuple."""

    element: str
    sizes: tuple[int | None, ...] | None = None  # None for a free size, or for no known rank
    members: tuple[Type, ...] | None = None
    bounds: tuple[int | None, ...] = ()  # of sizes that depend on data

    @property
    def quantised(self) -> bool:
        return self.element.startswith("!quant.")

    @property
    def dtype(self) -> np.dtype[Any]:
        """A quantised tensor is held as the real numbers that it stands for."""
        return np.dtype(np.float32) if self.quantised else dtype_named(self.element)

    @property
    def shape(self) -> Shape:
        if self.sizes is None or None in self.sizes:
            raise Unsupported("its result must have a fixed shape")
        return tuple(size or 0 for size in self.sizes)

    @property
    def room(self) -> Shape:
        """The shape, with its bound in place of a size that depends on data."""
        sizes = tuple(bound if size is None else size for size, bound in zip(self.sizes or (), self.bounds))
        return (Type(self.element, sizes) if sizes else self).shape


@dataclass(frozen=True)
class Literal:
    """A tensor's values, which are decoded only if they are needed. None if the printer left them out."""

    text: str | None
    type: Type

    def decoded(self, dtype: np.dtype[Any] | None = None) -> Array:
        """One value, if all are alike."""
        remedy = "print the module without a limit on large elements, or save it as bytecode"
        if self.text is None:
            raise Unsupported(f"its values were elided when the model was printed: {remedy}")
        dtype, shape = dtype or self.type.dtype, self.type.shape
        if self.text.startswith('"0x'):
            values = _from_bytes(bytes.fromhex(self.text[3:-1]), dtype, int(np.prod(shape)))
        else:
            values = _from_words(re.findall(r"[^\s,()\[\]]+", self.text), dtype)
        require(values.size in (1, np.prod(shape)), f"{values.size:,} values do not fill {shape}")
        return values.reshape(() if values.size == 1 else shape)


def _from_bytes(data: bytes, dtype: np.dtype[Any], count: int) -> Array:
    if dtype == np.bool_:  # older versions of MLIR pack them
        raw = np.frombuffer(data, np.uint8)
        return (raw if len(data) == count else np.unpackbits(raw, count=count, bitorder="little")).astype(bool)
    require(len(data) % dtype.itemsize == 0, f"{len(data):,} bytes are not values of {dtype.name}")
    return np.frombuffer(data, dtype)


def _from_words(words: list[str], dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "c":
        return _from_words(words, np.dtype(f"f{dtype.itemsize // 2}")).view(dtype)
    if dtype == np.bool_:
        return np.array([word == "true" for word in words], bool)
    if "int" in dtype.name:  # a quantised type may be unsigned where its literal is not
        return np.array([int(word) % (1 << 64) for word in words], np.uint64).astype(dtype)
    bits = np.dtype(f"u{dtype.itemsize}")
    numbers = [np.array(int(w, 16), bits).view(dtype) if "x" in w else np.array(float(w)).astype(dtype) for w in words]
    return np.array(numbers, dtype)


@dataclass(frozen=True)
class Argument:
    name: str
    type: Type
    location: str


@dataclass(eq=False)
class Region:
    """One block. `returned` are the operands of the operation that ends it."""

    arguments: list[Argument] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    isolated: bool = False  # a function's body, which sees no outer value


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    attributes: dict[str, Any]
    regions: list[Region]
    operand_types: list[Type]
    result_types: list[Type]
    location: str

    def walk(self) -> Iterator[Op]:
        yield self
        for region in self.regions:
            for op in region.ops:
                yield from op.walk()


@dataclass(frozen=True)
class Module:
    functions: dict[str, Op]
    locations: dict[str, str]  # by alias

    @property
    def entry(self) -> Op | None:
        """`main`, or else the only public function."""
        public = [op for op in self.functions.values() if op.attributes.get("sym_visibility", "public") == "public"]
        return self.functions.get("main") or (public[0] if len(public) == 1 else None)

    def place(self, location: str) -> tuple[str, str]:
        """The name that the framework gave, or failing that the line; either may be empty."""
        for _ in range(_MAX_HOPS):
            # JAX wraps a name in the kind of operation, which ends in a colon.
            found = next((m for m in _LOCATION_PART.finditer(location) if not (m[1] or "").endswith(":")), None)
            if found is None:
                break
            if not found[3]:
                return ("", found[2]) if found[2] else (found[1], "")
            location = self.locations.get(found[3], "")
        return "", ""
