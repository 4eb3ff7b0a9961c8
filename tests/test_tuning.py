"""Searching schedules, and aiming for the least flash."""

import pytest

import edgewright as ew
from support.compiled import DIGITS, chip
from support.images import Network
from support.networks import compiled, exact_profile

NETWORK = Network((1, 15, 13, 3)).conv(10).conv(None, stride=2).conv(14, (1, 1)).to_bytes()


@pytest.mark.slow
def test_a_search_finds_fewer_cycles_and_the_same_ones_each_time():
    network = Network((1, 14, 11, 5)).conv(9).conv(None).conv(13, (1, 1)).to_bytes()  # the estimate misjudges it
    plain, found = (exact_profile(network, chip("cv32e40p"), effort=effort) for effort in (0, 4))
    assert found.cycles < plain.cycles
    assert compiled(network, chip("cv32e40p"), effort=4).profile().flash_bytes == found.flash_bytes


def test_a_search_on_the_host_stays_exact():
    exact_profile(NETWORK, chip("host"), effort=2)


def test_a_search_keeps_to_the_budget():
    assert exact_profile(NETWORK, chip("rv32imc"), effort=2, ram=3600).ram_bytes <= 3600


def test_a_cluster_is_told_that_nothing_is_searched():
    with pytest.warns(UserWarning, match="effort is ignored"):
        ew.compile(DIGITS, "pulp", effort=1)


@pytest.mark.parametrize("target", ["rv32imc", "cv32e40p"])
def test_size_takes_less_than_half_the_flash(target):
    quick, small = (exact_profile(NETWORK, chip(target), objective=goal) for goal in ("cycles", "size"))
    assert small.flash_bytes < quick.flash_bytes / 2
