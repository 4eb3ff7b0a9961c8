"""A library's constants as C arrays."""

from dataclasses import dataclass

import numpy as np

from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.core import Core
from edgewright.ir.elements import Array, i64, u8
from edgewright.ir.tensors import Tensor

_LONGEST_LIST = 1 << 16  # compilers take some hundreds of bytes of memory for each number in a list
_LONGEST_BYTES = 1 << 10  # blocks of mixed constants, whose bytes mean nothing to a reader
_BYTES_A_LINE = 32
_BYTES_AT_ONCE = 1 << 20
_PLAIN = set(range(32, 127)) - set(b'"\\?')
_SPELLED = np.array([chr(code) if code in _PLAIN else f"\\{code:03o}" for code in range(256)], "S4")


def _quoted(stored: Array) -> str:
    """Lines of string literals. Each byte gets four characters, and the unused ones are then dropped."""
    cells = np.pad(_SPELLED.view(np.uint32)[stored], (0, -stored.size % _BYTES_A_LINE)).reshape(-1, _BYTES_A_LINE)
    breaks = np.full((len(cells), 1), np.array(b'"\n"', "S4").view(np.uint32))
    return '"' + np.hstack([cells, breaks]).tobytes().translate(None, b"\0").decode()[:-2]


@dataclass(frozen=True)
class Constant:
    name: str
    tensor: Tensor
    core: Core
    memory: str | None = None  # if it is not where the code is

    @property
    def _as_string(self) -> bool:
        """Portable C can assume neither a byte order nor long strings."""
        longest = _LONGEST_BYTES if self.tensor.element == u8 else _LONGEST_LIST
        return self.tensor.size > longest and self.core.isa != "c99"

    @property
    def reference(self) -> str:
        return f"{self.name}.values" if self._as_string else self.name

    @property
    def declaration(self) -> str:
        tensor, type = self.tensor, c_type(self.tensor.element)
        if self._as_string:
            return f"const union {{ char bytes[{tensor.nbytes + 1}]; {type} values[{tensor.size}]; }} {self.name}"
        return f"const {type} {self.name}[{tensor.size}]"

    def initialiser(self, prelude: Prelude) -> str:
        values = self.tensor.values.ravel()
        if self._as_string:
            stored = values.astype(values.dtype.newbyteorder("<"), copy=False).view(np.uint8)
            return "\n".join(_quoted(stored[at : at + _BYTES_AT_ONCE]) for at in range(0, stored.size, _BYTES_AT_ONCE))
        if self.tensor.element.real:
            words = [f"{text}f" for text in values.astype(str).tolist()]
            for position in np.flatnonzero(~np.isfinite(values)):
                words[position] = prelude.special_float(float(values[position]))
        else:
            words = [str(value) if value > i64.lo else "INT64_MIN" for value in values.tolist()]
        step = _BYTES_A_LINE // min(values.itemsize, 4)
        return ",\n".join(",".join(words[start : start + step]) for start in range(0, len(words), step))
