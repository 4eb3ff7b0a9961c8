"""What the user allows, and the best of some candidates under that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from edgewright.accuracy.judging.metrics import Judge, Quality
from edgewright.errors import InputError


def number(name: str, given: object, least: float = -math.inf, most: float = math.inf) -> float | None:
    if given is None:
        return None
    if (
        not isinstance(given, Real)
        or isinstance(given, bool)
        or not math.isfinite(given)
        or not least <= float(given) <= most
    ):
        span = (
            f" from {least:g} to {most:,.10g}"
            if most < math.inf
            else f" of {least:g} or more"
            if least > -math.inf
            else ""
        )
        raise InputError(f"{name} is a number{span}, not {given!r}")
    return float(given)


def count(name: str, given: object, least: int, most: int) -> int:
    found = number(name, given, least, most)
    if found is None or found % 1:
        raise InputError(f"{name} is a whole number from {least} to {most:,}, not {given!r}")
    return int(found)


@dataclass(frozen=True)
class Limit:
    """The least quality and the most cost. Either may be open."""

    floor: float | None
    most: float | None
    text: str

    @staticmethod
    def of(
        judge: Judge, max_loss: object, min_quality: object, most: float | None = None, of_cost: str = ""
    ) -> "Limit":
        loss, floor = number("max_loss", max_loss, 0), number("min_quality", min_quality)
        if loss is not None and floor is not None:
            raise InputError("give max_loss or min_quality, not both")
        if loss is not None and judge.relative:
            raise InputError(
                f"without labels, {judge.name} compares with the model's own outputs, so there is no loss to limit: "
                "give labels, or min_quality in dB, or for a classifier the metric 'agreement'"
            )
        if judge.unit == "%" and floor is not None and 0 < floor <= 1:
            raise InputError(f"min_quality is a percentage for {judge.name}: give {100 * floor:g}, not {floor:g}")
        unit = " points" if judge.unit == "%" else judge.unit
        texts = [f"a loss of at most {loss:g}{unit}"] if loss is not None else []
        texts += [f"{judge.name} of at least {floor:g}{judge.unit}"] if floor is not None else []
        texts += [of_cost] * (most is not None)
        return Limit(floor if loss is None else judge.original - loss, most, " and ".join(texts))

    def keeps(self, quality: Quality) -> bool:
        """Both as measured, and as expected: of many candidates, some would pass the first by luck."""
        return self.floor is None or min(quality.value, quality.steady) >= self.floor - 1e-9

    def allows(self, cost: float, quality: Quality) -> bool:
        return self.keeps(quality) and cost <= (math.inf if self.most is None else self.most)

    def best(self, candidates: Sequence[tuple[float, Quality]]) -> int:
        """The cheapest that is good enough, or under a budget, the best that fits. Failing those, the nearest."""
        numbers = range(len(candidates))
        fitting = [n for n in numbers if self.most is None or candidates[n][0] <= self.most]
        good = [n for n in fitting if self.floor is not None and self.keeps(candidates[n][1])]
        if good or not fitting:
            return min(good or numbers, key=lambda n: (candidates[n][0], -candidates[n][1].steady))
        return max(
            fitting, key=lambda n: min(candidates[n][1].steady, candidates[n][1].value if self.floor else math.inf)
        )
