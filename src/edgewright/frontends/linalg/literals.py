"""The values of dense tensor literals."""

import math
import re
from collections.abc import Mapping

import numpy as np

from edgewright.frontends.linalg.program import Dense, check
from edgewright.frontends.linalg.tokens import number, unquoted
from edgewright.frontends.linalg.values import container, is_float, width
from edgewright.ir.elements import Array, Element
from edgewright.ir.graph import require_valid
from edgewright.ir.operators.base import Operand, Shape, require


def _from_bytes(content: bytes, element: str, size: int) -> Array:
    if element == "i1" and len(content) == (size + 7) // 8:  # older versions of MLIR pack them
        return np.unpackbits(np.frombuffer(content, np.uint8), count=size, bitorder="little")
    each = (width(element) + 7) // 8
    require(each in (1, 2, 4, 8), f"{element} data in hexadecimal is not supported")
    check(len(content) % each == 0, f"its data is not a whole number of {element} values")
    return np.frombuffer(content, f"<{'f' if is_float(element) else 'i'}{each}")


def _from_list(text: str, element: str, shape: Shape) -> Array:
    words = re.findall(r"[^\s\[\],]+", text)
    if text.startswith("["):
        nesting = "".join(re.findall(r"[\[\],]", text))
        check(len(words) == math.prod(shape) and nesting == _nesting(shape), "its list does not have its type's shape")
    check(text.startswith("[") or len(words) == 1, "its literal is neither a list nor one value")
    values = [number(word, element) for word in words]
    if is_float(element):
        return np.array(values, f"f{width(element) // 8}")
    bits = width(element)
    check(all(isinstance(n, int) and -(1 << bits - 1) <= n < 1 << bits for n in values), f"a value is not an {element}")
    return np.array([int(n) % (1 << 64) for n in values], np.uint64).view(np.int64)


def _nesting(shape: Shape) -> str:
    return f"[{','.join([_nesting(shape[1:])] * shape[0])}]" if shape else ""


def decoded(literal: Dense, resources: Mapping[str, str]) -> tuple[Array, Element]:
    """Its values and the type to store them in. The array has rank zero if one value stands for all."""
    element, sizes, text = literal.type.element, literal.type.sizes, literal.text
    check(sizes is not None and None not in sizes, f"a literal cannot be {literal.type}")
    shape = tuple(size or 0 for size in sizes or ())
    stored = container(element, not element.startswith("u"))
    require_valid(Operand(shape, stored))
    if literal.is_resource:
        check(unquoted(text) in resources, f"the file lacks the resource {text[:60]}: its weights were left out")
        values = _from_bytes(bytes.fromhex(resources[unquoted(text)]), element, math.prod(shape))
    elif text.startswith('"0x'):
        values = _from_bytes(bytes.fromhex(text[3:-1]), element, math.prod(shape))
    else:
        values = _from_list(text, element, shape)
    check(values.size in (1, math.prod(shape)), f"it holds {values.size:,} values for {literal.type}")
    if not stored.real and width(element) < stored.bits:
        narrow = Element(width(element), stored.signed)
        values = (values.astype(np.int64) - narrow.lo & (1 << narrow.bits) - 1) + narrow.lo
        stored = narrow if narrow.bits in (2, 4) else stored
    return values.astype(stored.dtype, copy=False).reshape(shape if values.size > 1 else ()), stored
