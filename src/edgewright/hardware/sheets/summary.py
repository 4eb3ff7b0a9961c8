"""The few lines that head a data sheet, and that the command prints."""

from edgewright.hardware.accelerator import Accelerator
from edgewright.hardware.exploring.designs import Design, shown
from edgewright.text import printable


def title_of(design: Design) -> str:
    settings = ", ".join(f"{name}={shown(value)}" for name, value in design.parameters)
    return design.description.name + f" ({settings})" * bool(settings)


def summary(made: Accelerator) -> list[tuple[str, str]]:
    profile, plan, area = made.profile, made.plan, made.area
    rows = [("Design", title_of(made.design))]
    if plan.units:
        banked = any(plan.chip.memory(name).banks for unit in plan.units for job in unit.jobs for name in job.memories)
        ideal = ", which are assumed never to collide in a bank" * (not banked)
        sums, scaling = (sum(lane.multipliers(summing) for lane in plan.lanes) for summing in (True, False))
        rows.append(
            ("Datapath", f"{sums:,} multiplier(s) for sums and {scaling:,} for scaling; {plan.ports:,} ports{ideal}")
        )
    if plan.instructions:
        rows.append(("Coprocessor", f"{len(plan.instructions)} instruction(s)"))
    offloaded = f", {profile.offloaded:.1%} of MACs offloaded" * bool(plan.units)
    rows += [
        ("Speed, simulated", f"{profile.cycles:,} cycles{offloaded}"),
        ("Energy, estimated", f"{profile.energy_uj:,.2f} uJ an inference"),
        ("Area, estimated", f"the RTL {made.kge:,.0f} kGE; the chip {area}"),
    ]
    if found := made.synthesis:
        rows.append(
            (f"Area by {found.tool}", f"{found.kge:,.0f} kGE, {found.flip_flops:,} flip-flops, {found.latches} latches")
        )
    if made.check:
        simulated, measured = made.check.cycles
        wrong = next((layer.name for layer in made.check.layers if not layer.exact), "start-up")
        verdict = "every layer exact, also under stalls" if made.check.exact else f"WRONG from {printable(wrong)} on"
        if not made.check.uses_rtl:
            verdict = "the program never uses it, so this shows nothing"
        rows.append(("RTL under Verilator", f"{measured:,} cycles ({measured / simulated - 1:+.1%}); {verdict}"))
    return rows
