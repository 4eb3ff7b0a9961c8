"""The language in which a chip is described. See docs/descriptions.md; what it does not list is private."""

from edgewright.describe.chip import Barrier, Chip
from edgewright.describe.core import (
    FUSED_LOADS,
    HARDWARE_LOOPS,
    MISALIGNED_ACCESS,
    POST_INCREMENT,
    Cache,
    Core,
    Energy,
    Timing,
    Vectors,
)
from edgewright.describe.engines import Mesh, Pool, runs_on, travels
from edgewright.describe.fabric import Fabric
from edgewright.describe.fields import Const, OneOf, Reg, f32, i, i4, i8, i16, i32, u, u4, u8, u16, u32
from edgewright.describe.formats import Fixed, Format, nearest
from edgewright.describe.functions import bit_length, exp, launch, lookup, noise, sigmoid, sqrt, tanh
from edgewright.describe.instructions import Assembly, Insn, Intrinsic
from edgewright.describe.memory import KiB, Memory, MiB
from edgewright.describe.symbols import ceildiv, maximum, minimum, sat, shift, where, wrap
from edgewright.describe.tracing import Max, Sum, approx, axis, cost, require, steps
from edgewright.describe.transports import Extern, Hwpe, Mmio, Poll, Queue, Transport, Write
from edgewright.describe.units import Unit

__all__ = [
    "FUSED_LOADS",
    "HARDWARE_LOOPS",
    "MISALIGNED_ACCESS",
    "POST_INCREMENT",
    "Assembly",
    "Barrier",
    "Cache",
    "Chip",
    "Const",
    "Core",
    "Energy",
    "Extern",
    "Fabric",
    "Fixed",
    "Format",
    "Hwpe",
    "Insn",
    "Intrinsic",
    "KiB",
    "Max",
    "Memory",
    "Mesh",
    "MiB",
    "Mmio",
    "OneOf",
    "Poll",
    "Pool",
    "Queue",
    "Reg",
    "Sum",
    "Timing",
    "Transport",
    "Unit",
    "Vectors",
    "Write",
    "approx",
    "axis",
    "bit_length",
    "ceildiv",
    "cost",
    "exp",
    "f32",
    "i",
    "i4",
    "i8",
    "i16",
    "i32",
    "launch",
    "lookup",
    "maximum",
    "minimum",
    "nearest",
    "noise",
    "require",
    "runs_on",
    "sat",
    "shift",
    "sigmoid",
    "sqrt",
    "steps",
    "tanh",
    "travels",
    "u",
    "u4",
    "u8",
    "u16",
    "u32",
    "where",
    "wrap",
]  # fmt: skip
