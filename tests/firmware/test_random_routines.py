"""Random C: the verdict agrees with what Unicorn sees, and hardening keeps the results and hides the secret."""

import pytest

from edgewright.firmware.binary import Binary
from edgewright.firmware.building import Build
from edgewright.firmware.calling import Routine
from edgewright.firmware.hardening.harden import harden
from edgewright.firmware.timing.check import check_timing
from edgewright.firmware.timing.inputs import Threat
from support.firmware import chip, is_seen_to_leak, observed, random_routine

SIZES, THREAT = {"key": 4, "data": 16}, Threat(["key"], seconds=20)
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 60))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_routine(tmp_path, seed):
    pytest.importorskip("llvmlite")
    (path := tmp_path / "drawn.c").write_text(random_routine(seed))
    build = Build(chip("plain"), "012s"[seed % 4])

    def routine(paths, texts=()):
        return Routine(Binary(build.elf(paths, "drawn", texts), "drawn"), build.chip, SIZES)

    found = check_timing(original := routine([path]), THREAT)
    assert found.verdict != "safe" or not is_seen_to_leak(original)
    assert all(
        observed(original, leak.runs[0].inputs) != observed(original, leak.runs[1].inputs) for leak in found.leaks
    )
    hardened = harden(Build(build.chip), path, "drawn", SIZES, THREAT, 1)
    assert hardened.trials == 64 and hardened.timing.verdict == "safe", hardened.timing
    assert not is_seen_to_leak(routine([], [("hardened.s", hardened.assembly)]), trials=3)
