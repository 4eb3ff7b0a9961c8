"""The firmware tools on the routines of the tests."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from tables import Table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from edgewright.firmware.building import Build
from edgewright.firmware.hardening.harden import harden
from edgewright.firmware.masking.mask import mask
from edgewright.firmware.timing.check import check_timing
from support.firmware import DECLARED, SOURCE, chip, is_meant_to_leak, routine, sizes_of, threat_of


def verdicts(_: Path) -> Iterator[Table]:
    kinds = {
        "leak, and are caught": (True, "leaks"), "are safe, and proved": (False, "safe"),
        "leak, and are cleared": (True, "safe"), "are safe, and blamed": (False, "leaks"),
    }  # fmt: skip
    table = Table(f"{len(DECLARED)} routines", (*kinds, "unknown"), mean=False)
    for level in "02s":
        checked = ((own, check_timing(own, threat_of(name))) for name in DECLARED if (own := routine(name, level)))
        counts = Counter((is_meant_to_leak(own, found), found.verdict) for own, found in checked)
        known = [counts[kind] for kind in kinds.values()]
        table.counts(f"`-O{level}`", [*known, len(DECLARED) - sum(known)])
    yield table


def hardening(_: Path) -> Iterator[Table]:
    groups: dict[str, list] = {}
    for name in DECLARED:
        group = name.partition("_")[0]
        found = harden(Build(chip("plain")), SOURCE, name, sizes_of(name), threat_of(name), 16)
        groups.setdefault("arithmetic" if group in ("power", "divide", "parity") else group, []).append(found)
    columns = (
        "routines",
        "safe, with the same results",
        "cycles against the original's",
        "with a fence after every branch",
    )
    table = Table("Hardened (geometric means)", columns, mean=False)
    for group, found in groups.items():
        times = (
            [own.cycles[kind] / own.cycles["original"] for own in found if kind in own.cycles]
            for kind in ("hardened", "fenced_everywhere")
        )
        counts = len(found), sum(own.timing.verdict == "safe" for own in found)
        table.row(group, [*map(str, counts), *(f"{geometric_mean(own):.2f}" if own else "-" for own in times)])
    yield table


def masking(_: Path) -> Iterator[Table]:
    columns = "random words", "cycles", "greatest t, masked", "unmasked", "masked, with no randomness"
    table = Table("Four bitsliced rounds, two runs of 100,000 traces", columns, mean=False)
    for order in 1, 2:
        found = mask(Build(chip("plain")), SOURCE, "cipher_bitsliced", order, 100_000)
        greatest = (" and ".join(f"{t:.1f}" for t in own.greatest) for own in found.leakages.values())
        table.row(
            f"order {order}", [str(found.random_words), f"{found.cycles[1]:,} against {found.cycles[0]:,}", *greatest]
        )
    yield table
