"""A CV32E40P that reads slow flash and slow RAM through a data cache. All its figures are assumed."""

from dataclasses import replace

from edgewright.describe import Cache, Chip, KiB, Memory, MiB
from edgewright.targets import cv32e40p


def chip(cache: int = 8 * KiB, line: int = 32, ways: int = 4) -> Chip:
    flash = Memory("flash", 16 * MiB, width=2, latency=16, pj=8.0, host=0x1000_0000, readonly=True)
    ram = Memory("ram", 8 * MiB, latency=12, pj=5.0, host=0x2000_0000)
    core = replace(cv32e40p.chip().cores[0], cache=Cache(cache, line=line, ways=ways))
    return Chip(cores=[core], memories=[flash, ram])
