"""The area model against Yosys. Run alone, it prints the costs that fit the first set best."""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from tables import Table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import edgewright as ew
from edgewright.compiler import job_for
from edgewright.hardware import area
from edgewright.hardware.choosing import DESIGNS
from edgewright.hardware.circuits.top import TOP, verilog_of
from edgewright.hardware.launches import launches_of
from edgewright.hardware.plans.units import plan_of
from edgewright.toolchain.yosys import synthesised
from support import circuits

DIGITS = Path(__file__).parents[1] / "examples/digits/digits_int8.onnx"


def designed(style, **parameters):
    return f"{style}: {', '.join(f'{n}={v}' for n, v in parameters.items())}".strip(": "), ew.target(
        DESIGNS[style], **parameters
    )


def fitted_on():
    yield *designed("instructions"), ()
    yield *designed("engine", pixels=1, outputs=2, inputs=2, drain=1), ("engine",)
    yield *designed("engine", pixels=1, outputs=4, inputs=8, drain=1, memory=16384), ("engine",)
    yield *designed("engine", pixels=4, outputs=4, inputs=1), ("engine",)
    yield "engine: its dma alone", ew.target(DESIGNS["engine"]), ("dma",)
    yield *designed("hybrid", multipliers=8, dedicated=0), ()
    yield "matrix engine, 2×2", circuits.matrix(2, 2), ()
    yield "matrix engine, 2×16", circuits.matrix(2, 16), ()
    yield "matrix engine, 4×4, scaling", circuits.matrix(4, 4, scaling=True), ()
    yield "pooling and adding", circuits.maps(4), ()
    yield "pulp: udma", ew.target("pulp"), ("udma",)


def held_out():
    for step in 1, 2, 3:
        yield f"tutorial, step {step}", circuits.tutorial(step), ()
    yield *designed("engine"), ()
    yield *designed("engine", pixels=2, outputs=3, inputs=3, memory=32768), ()
    yield *designed("hybrid", multipliers=16, dedicated=2), ()
    yield "matrix engine, 4×8, 4-bit weights", circuits.matrix(4, 8, weight_bits=4), ()
    yield "gathering through a table", circuits.gathering(), ()
    yield "cv32e40p: its instructions", ew.target("cv32e40p"), ()
    yield "cv32e40p: xpulpnn", ew.target("cv32e40p", xpulpnn=True), ("xpulpnn",)
    yield "vsa: side=2", ew.target("vsa", side=2), ()
    yield "pulp: dma", ew.target("pulp"), ("dma",)


def measured(designs):
    for title, chip, units in designs:
        job = job_for(DIGITS, chip)[0]
        plan = plan_of(chip, units, launches_of(job, job.build()) if any(unit.engines for unit in chip.units) else ())
        found = synthesised(verilog_of(plan), TOP)
        print(title, found, dict(area.parts_of(plan)), file=sys.stderr, flush=True)
        yield title, plan, found


def areas(_):
    table = Table(
        "Design", ("the model was", "kGE by Yosys", "by the model", "error", "flip-flops", "latches"), mean=False
    )
    for role, designs in ("fitted to it", fitted_on()), ("**not fitted to it**", held_out()):
        for title, plan, found in measured(designs):
            kge = area.kge_of(area.parts_of(plan))
            figures = f"{found.kge:,.1f}", f"{kge:,.1f}", f"{kge / found.kge - 1:+.0%}", f"{found.flip_flops:,}"
            table.row(title, [role, *figures, str(found.latches)])
    yield table


if __name__ == "__main__":
    shares = [
        [area.parts_of(plan)[part] / own.kge / 1000 for part in area.GATES] for _, plan, own in measured(fitted_on())
    ]
    print(dict(zip(area.GATES, nnls(np.array(shares), np.ones(len(shares)))[0].round(2).tolist())))
