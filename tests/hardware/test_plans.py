"""What the RTL will consist of, what is refused, and the area."""

import pytest

import edgewright as ew
from edgewright.describe import Max, Memory, Mmio, Sum, Unit, axis, i8, i32, u8, wrap
from edgewright.errors import TargetError
from edgewright.hardware.area import area_of
from edgewright.hardware.choosing import DESIGNS
from edgewright.hardware.plans.units import plan_of
from edgewright.ir.traverse import substitute
from support import circuits


def test_commands_share_the_multipliers_that_the_description_gives():
    engine, _ = plan_of(ew.target(DESIGNS["engine"], pixels=2, outputs=6, inputs=4, drain=3)).lanes
    assert len(engine.duties) == 4 and (engine.multipliers(True), engine.multipliers(False)) == (48, 3)


def test_a_row_takes_a_port_for_each_word_that_it_can_touch():
    (lane,) = plan_of(circuits.matrix(2, 8)).lanes
    assert (lane.readers(True), lane.writers) == (3 * 3, 2)  # three rows of eight bytes anywhere; two aligned sums


@pytest.mark.parametrize(("terms", "cycles"), [(32, 10 + 6 * 8 + 4 - 1), (4, 10 + 6 * 4 + 1 - 1)])
def test_the_slower_of_summing_and_draining_sets_the_cycles(terms, cycles):
    (job,) = circuits.matrix(8, 4, drain=2).jobs
    fields = {job.value_of(name): value for name, value in {"m": 3, "n": 16, "k": terms}.items()}
    assert substitute(job.cycles, fields).lo == cycles


def described(body):
    ram, unit = Memory("ram", 4096, host=0x2000_0000), Unit("odd", Mmio(0x4000_0000))

    @unit.command()
    def command(x: ram.addr(), n: u8):
        body(ram.view(i32, x, (n,)), ram.view(i8, 0, (n,)), n)

    return circuits.beside(ram, unit)


def side_by_side(y, x, n):
    y[0] = wrap(i32, Sum(a := axis(n), x[a]) + Max(b := axis(n), x[b]))


def folding_itself(y, x, n):
    y[axis(n)] = wrap(i32, Sum(a := axis(n), y[a]))


def twice(y, x, n):
    y[0], y[1] = x[0], x[1]


def wide(y, x, n):
    y[0] = wrap(i32, Sum((a := axis(n, lanes=64), b := axis(n, lanes=32)), x[a] * x[b]))


def draining_a_sum(y, x, n):
    y[0] = wrap(i32, Sum(a := axis(n, lanes=4, drain=2), x[a]))


@pytest.mark.parametrize(
    ("chip", "reason"),
    [
        (
            lambda: described(side_by_side),
            r"command \(test_plans.py:\d+\) of odd cannot become RTL: it folds over diff",
        ),
        (lambda: described(folding_itself), "folds over the view that it writes"),
        (lambda: described(twice), "several assignments"),
        (lambda: described(wide), "2,048 lanes, and 1,024 is the most"),
        (lambda: described(draining_a_sum), "drain= is for an axis of the result"),
        (lambda: ew.target("aimc"), "it approximates"),
        (lambda: ew.target("cgra"), "it is a fabric"),
        (lambda: ew.target("rv32imc"), "has no unit to make RTL of"),
        (lambda: ew.target("cortex-m4"), "a processor's own"),
    ],
)
def test_what_cannot_become_rtl_is_refused_with_its_reason(chip, reason):
    with pytest.raises(TargetError, match=reason):
        plan_of(chip())


def test_the_area_counts_cores_and_the_memory_that_is_on_the_chip():
    one, four = (area_of(ew.target("pulp", cores=count, l1=1000, l2=9000)) for count in (1, 4))
    assert four.cores == pytest.approx(4 * one.cores) and one.memories == 10_000 * 8 * 6 / 4 / 1000
    assert one.units == four.units > 0 and not one.left_out


def test_an_array_that_is_too_large_for_rtl_still_has_an_area():
    areas = [area_of(circuits.matrix(32, terms)).units for terms in (16, 32, 64)]
    assert areas[2] / areas[1] == pytest.approx(areas[1] / areas[0], rel=0.15)


def test_a_unit_without_rtl_has_the_area_that_it_states():
    chip = ew.target("aimc")
    assert area_of(chip).left_out == (chip.units[0].name,)
    chip.units[0].kge = 123
    assert (area_of(chip).units, area_of(chip).left_out) == (123, ())
