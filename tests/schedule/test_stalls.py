"""Loads are issued as early as the description's timing asks."""

from dataclasses import replace

import pytest

from support.compiled import chip
from support.images import Network
from support.networks import exact_profile


def slow_loads(cycles):
    plain = chip("cv32e40p")
    return replace(plain, cores=[replace(plain.core, cycles=replace(plain.core.cycles, load_use=cycles))])


@pytest.mark.parametrize("cycles", [1, 3])
def test_no_product_waits_for_its_load(cycles):
    content = Network((1, 4, 8, 512)).conv(16, (1, 1)).to_bytes()
    never, stalling = (exact_profile(content, slow_loads(n)) for n in (0, cycles))
    assert stalling.cycles < 1.02 * never.cycles
