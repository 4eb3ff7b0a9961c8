"""How many places of each level are looked at: a few of all, and more where the sum is least certain."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.describe.core import Cache
from edgewright.ir.elements import Array
from edgewright.locality.footprints import Streams
from edgewright.locality.reuse import Level

_FIRST_LOOK = 1 << 9  # touches for each level
_CLOSER_LOOK, _SPARE_LEVELS = 1 << 12, 24  # touches to share out, for each level and for this many more
_TOLERANCE = 0.005  # the standard error, as a share of all misses, at which no more is spent
_ORIGINS = 4  # tried at each place, at most, while the constants' address is unknown
_UNSEEN = 1e-3  # scales the variance that is presumed of a level; it steers work, and enters no count


def lost_reuse(levels: Sequence[Level], others: float, streams: Streams, cache: Cache, closely: bool) -> Array:
    """Each stream's misses at all levels. `others` are those that are known already."""
    sizes = np.array([len(level.touches.part) for level in levels])
    most = [level.places * (_ORIGINS if streams.floats.any() else 1) for level in levels]
    taken = [min(max(_FIRST_LOOK // size, 2), limit) for size, limit in zip(sizes.tolist(), most)]
    estimates = [level.estimate(samples, streams, cache) for level, samples in zip(levels, taken)]
    lost = sum((estimate.misses for estimate in estimates), np.zeros(len(streams)))
    if not closely:
        return lost
    total = others + lost.sum()
    # Where no sample missed, another might: conflicts come in bursts, as streams pass one another.
    unseen = [_UNSEEN * total * level.runs * level.trips[-1] * size for level, size in zip(levels, sizes)]
    deviations = np.sqrt(np.array([estimate.variance for estimate in estimates]) + unseen)
    # Neyman's allocation gives the least variance for the work.
    shares, weight = deviations / np.sqrt(sizes), float(deviations @ np.sqrt(sizes))
    work = min((weight / (_TOLERANCE * total + 1)) ** 2, _CLOSER_LOOK * (len(levels) + _SPARE_LEVELS))
    for level, estimate, share, first, limit in zip(levels, estimates, shares, taken, most):
        samples = min(math.ceil(work * share / (weight or 1)), limit)
        samples -= samples % level.places * (samples > level.places)
        if samples > 2 * first or samples == limit > first:
            lost += level.estimate(samples, streams, cache).misses - estimate.misses
    return lost
