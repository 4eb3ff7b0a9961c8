"""The matrices of Winograd's minimal filtering, from the Toom-Cook construction."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce

from edgewright.ir.scalar import Expr

Row = tuple[Fraction, ...]

# Whole points keep integers exact. For floats, points nearer to one in size halve the rounding error.
_WHOLE_POINTS = (0, 1, -1, 2, -2)
_FIVE_FOR_FLOATS = (0, Fraction(5, 8), Fraction(-5, 8), Fraction(3, 2), Fraction(-3, 2))
MOST_POINTS = 6


@dataclass(frozen=True)
class Filtering:
    """`scale` times the outputs of a sliding window is outputs · ((weights · w) * (inputs · x))."""

    inputs: tuple[Row, ...]
    weights: tuple[Row, ...]
    outputs: tuple[Row, ...]
    scale: int

    def of_inputs(self, values: Sequence[Expr]) -> list[Expr]:
        """Opposite points share the sums over even and over odd positions."""
        return [_combined(row, values, lambda position: position % 2) for row in self.inputs]

    def of_weights(self, values: Sequence[Expr]) -> list[Expr]:
        return [_combined(row, values, lambda position: position % 2) for row in self.weights]

    def of_products(self, values: Sequence[Expr]) -> list[Expr]:
        """The products at opposite points are first added or subtracted."""
        return [_combined(row, values, lambda position: (position + 1) // 2) for row in self.outputs]


def _product(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients of the monic polynomial, from the constant term up."""
    coefficients, zero = [Fraction(1)], Fraction(0)
    for root in roots:
        coefficients = [high - root * low for high, low in zip([zero, *coefficients], [*coefficients, zero])]
    return coefficients


@cache
def filtering(outputs: int, taps: int, real: bool) -> Filtering:
    """Its last point is infinity."""
    count = outputs + taps - 1
    choices = _FIVE_FOR_FLOATS if real and count > 4 else _WHOLE_POINTS
    points = [Fraction(point) for point in choices[: count - 1]]
    others = [[other for other in points if other != point] for point in points]
    divisors = [math.prod((point - other for other in rest), start=Fraction(1)) for point, rest in zip(points, others)]
    scale = 1 if real else math.lcm(*(abs(divisor.numerator) for divisor in divisors))
    inputs = [*([*_product(rest), Fraction(0)] for rest in others), _product(points)]
    weights = [[scale * point**n / divisor for n in range(taps)] for point, divisor in zip(points, divisors)]
    weights.append([Fraction(scale * (n == taps - 1)) for n in range(taps)])
    if divisors and divisors[0] < 0:  # so that no weight is merely negated
        inputs[0], weights[0] = ([-factor for factor in row] for row in (inputs[0], weights[0]))
    sums = [[*(point**n for point in points), Fraction(n == outputs - 1)] for n in range(outputs)]
    return Filtering(tuple(map(tuple, inputs)), tuple(map(tuple, weights)), tuple(map(tuple, sums)), scale)


def _combined(row: Row, values: Sequence[Expr], family: Callable[[int], Hashable]) -> Expr:
    """Each family's terms are summed with their common factor taken out, so that rows can share that sum."""
    families: dict[Hashable, list[tuple[Fraction, Expr]]] = {}
    for position, (factor, value) in enumerate(zip(row, values, strict=True)):
        if factor:
            families.setdefault(family(position), []).append((factor, value))
    parts = []
    for terms in families.values():
        common = min((factor for factor, _ in terms), key=abs)
        uneven = not values[0].real and any((factor / common).denominator > 1 for factor, _ in terms)
        if uneven or (len(families) == 1 and common == -1):
            common = Fraction(1)
        parts.append((common, _sum([(factor / common, value) for factor, value in terms])))
    return _sum(parts)


def _sum(terms: Sequence[tuple[Fraction, Expr]]) -> Expr:
    def times(value: Expr, factor: Fraction) -> Expr:
        return value * (float(factor) if value.real else int(factor))

    def added(total: Expr, term: tuple[Fraction, Expr]) -> Expr:
        factor, value = term
        return total + times(value, factor) if factor > 0 else total - times(value, -factor)

    (factor, first), *rest = sorted(terms, key=lambda term: (term[0] != 1, term[0] < 0))
    return reduce(added, rest, times(first, factor))
