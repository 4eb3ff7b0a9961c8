"""The language in which a chip is described. See docs/chips.md."""

from edgewright.describe.chip import (
    HARDWARE_LOOPS,
    MISALIGNED_ACCESS,
    POST_INCREMENT,
    Chip,
    Core,
    Energy,
    KiB,
    Memory,
    MiB,
    Timing,
    Vectors,
)  # fmt: skip
from edgewright.describe.fields import Reg, f32, i, i4, i8, i16, i32, u, u4, u8, u16, u32
from edgewright.describe.symbols import maximum, minimum, sat, shift, where, wrap
from edgewright.describe.tracing import Max, Sum, axis, cost
from edgewright.describe.units import Insn, Intrinsic, Unit

__all__ = [
    "HARDWARE_LOOPS", "MISALIGNED_ACCESS", "POST_INCREMENT", "Chip", "Core", "Energy", "Insn", "Intrinsic", "KiB",
    "Max", "Memory", "MiB", "Reg", "Sum", "Timing", "Unit", "Vectors", "axis", "cost", "f32", "i", "i4", "i8", "i16",
    "i32", "maximum", "minimum", "sat", "shift", "u", "u4", "u8", "u16", "u32", "where", "wrap",
]  # fmt: skip
