"""A library's constants as C arrays."""

from dataclasses import dataclass

import numpy as np

from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.core import Core
from edgewright.ir.elements import i64, u8
from edgewright.ir.tensors import Tensor

_LONGEST_LIST = 1 << 16  # compilers take some hundreds of bytes of memory for each number in a list
_LONGEST_BYTES = 1 << 10  # blocks of mixed constants, whose bytes mean nothing to a reader
_BYTES_A_LINE = 32
_ESCAPES = {code: f"\\{code:03o}" for code in range(256) if not 32 <= code < 127 or chr(code) in '"\\?'}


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
            text = values.astype(values.dtype.newbyteorder("<")).tobytes().decode("latin-1")
            lines = (text[at : at + _BYTES_A_LINE].translate(_ESCAPES) for at in range(0, len(text), _BYTES_A_LINE))
            return '"' + '"\n"'.join(lines) + '"'
        if self.tensor.element.real:
            words = [f"{text}f" for text in values.astype(str).tolist()]
            for position in np.flatnonzero(~np.isfinite(values)):
                words[position] = prelude.special_float(float(values[position]))
        else:
            words = [str(value) if value > i64.lo else "INT64_MIN" for value in values.tolist()]
        step = _BYTES_A_LINE // min(values.itemsize, 4)
        return ",\n".join(",".join(words[start : start + step]) for start in range(0, len(words), step))
