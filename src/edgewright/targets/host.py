"""This machine, tuned: AVX2 or AVX-512 where it has them, and portable 128-bit vectors elsewhere."""

import platform
from pathlib import Path

from edgewright.describe import (
    Cache,
    Chip,
    Core,
    Intrinsic,
    KiB,
    Reg,
    Sum,
    Unit,
    Vectors,
    axis,
    f32,
    i8,
    i16,
    i32,
    u8,
    wrap,
)

LEVELS = {
    "avx512": Vectors(512, 32, ("avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni")),
    "avxvnni": Vectors(256, 16, ("avx2", "fma", "avxvnni")),
    "avx512bw": Vectors(512, 32, ("avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl")),
    "avx2": Vectors(256, 16, ("avx2", "fma")),
    "portable": Vectors(128, 32 if platform.machine().lower() in ("arm64", "aarch64") else 16),
}
# Assumed, for the last level that a core has to itself. Nothing is read from the machine, so that builds repeat.
CACHE = Cache(768 * KiB, line=64, ways=12)


def extensions() -> set[str]:
    """NumPy knows them on every system, but for AVX-VNNI, and only in a private module. Linux lists them all."""
    try:
        listed = set(Path("/proc/cpuinfo").read_text("ascii", "replace").replace("_", "").split())
    except OSError:
        listed = set()
    try:
        from numpy._core._multiarray_umath import __cpu_features__
    except ImportError:
        return listed & {name for level in LEVELS.values() for name in level.extensions}
    found = {name.lower().replace("fma3", "fma") for name, present in __cpu_features__.items() if present}
    return found | (listed & {"avxvnni"})


def x86(bits: int, level: str) -> Unit:
    unit, n = Unit(f"avx{bits}", Intrinsic("immintrin.h", (f"__m{bits}i", f"__m{bits}"))), bits // 32

    @unit.command(name=f"vfmadd.{bits}", function=f"_mm{bits}_fmadd_ps")
    def fused(a: Reg(f32, n), b: Reg(f32, n), rd: Reg(f32, n)) -> None:
        lane = axis(n)
        rd[lane] += a[lane] * b[lane]

    @unit.command(name=f"vpmaddwd.{bits}", function=f"_mm{bits}_madd_epi16")
    def pairs(rd: Reg(i32, n), a: Reg(i16, n, 2), b: Reg(i16, n, 2)) -> None:
        lane, k = axis(n), axis(2)
        rd[lane] = wrap(i32, Sum(k, a[lane, k] * b[lane, k]))

    if level in ("avx512", "avxvnni"):

        @unit.command(name=f"vpdpbusd.{bits}", function=f"_mm{bits}_dpbusd{'_avx' * (level == 'avxvnni')}_epi32")
        def quads(rd: Reg(i32, n), a: Reg(u8, n, 4), b: Reg(i8, n, 4)) -> None:
            lane, k = axis(n), axis(4)
            rd[lane] += Sum(k, a[lane, k] * b[lane, k])

    return unit


def chip(vectors: str = "best") -> Chip:
    present = extensions()
    offered = [level for level, needs in LEVELS.items() if present.issuperset(needs.extensions)]
    if vectors not in ("best", *offered):
        raise ValueError(f"this machine offers vectors={' or '.join(offered)}, not {vectors}")
    level = offered[0] if vectors == "best" else vectors
    units = [x86(bits, level) for bits in (512, 256) if bits <= LEVELS[level].bits]
    return Chip(cores=[Core("native", vectors=LEVELS[level], units=units, cache=CACHE)])
