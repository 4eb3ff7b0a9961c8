"""The set of accelerators that saves most cycles within an area."""

from collections.abc import Collection, Sequence

import numpy as np

from edgewright.extras import imported


def best_set(
    savings: Sequence[float], gates: Sequence[int], budget: int, conflicts: Collection[tuple[int, int]]
) -> list[int]:
    """Of each pair in `conflicts` at most one is taken."""
    useful = [number for number, saved in enumerate(savings) if saved > 0 and gates[number] <= budget]
    if not useful:
        return []
    solver = imported("scipy.optimize", "choosing accelerators", "firmware")
    pairs = [np.isin(useful, pair) for pair in conflicts if set(pair) <= set(useful)]
    limits = solver.LinearConstraint([np.take(gates, useful), *pairs], ub=[budget, *[1] * len(pairs)])
    worth = np.take(savings, useful)
    found = solver.milp(
        -worth / worth.max() * 1e6, constraints=limits, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0}
    )
    return [number for number, taken in zip(useful, found.x) if taken > 0.5]
