import json
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options
from edgewright.cli.accuracy import Workers
from edgewright.cli.jobs import job_of
from edgewright.cli.terminal import tell, wrapped
from edgewright.errors import InputError
from edgewright.files import read_bytes, require_not_read, require_writable, write_files
from edgewright.progress import progress

_MULTIPLIERS, _MEMORY, _MOST_BYTES = 64, 128 << 10, 1 << 20
_FILES = "chip.py", "accelerator.v", "testbench.v", "vectors.txt", "datasheet.md"


def hardware(
    model: options.Model,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where the files go.")],
    multipliers: Annotated[
        int | None, typer.Option(metavar="N", help=f"The most multipliers for sums. Default: {_MULTIPLIERS}.")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="BYTES", help="The most memory on the chip. Default: 128KiB.")
    ] = None,
    style: Annotated[
        str | None, typer.Option(metavar="instructions|engine|hybrid", help="Default: whichever does best.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("-t", "--target", metavar="TARGET", help="Choose nothing: make RTL of this chip.")
    ] = None,
    settings: options.Settings = None,
    units: Annotated[
        list[str] | None, typer.Option("--unit", metavar="NAME", help="Only these units. Default: those on the bus.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Run the program on the RTL, under Verilator.")] = False,
    synthesise: Annotated[bool, typer.Option("--synthesise", help="Count gates and latches with Yosys.")] = False,
    objective: Annotated[str, typer.Option(metavar="cycles|energy", help="What to take the least of.")] = "cycles",
    rounding: options.Rounding = "exact",
    shapes: options.ShapeList = None,
    constants: options.Constants = None,
    state: options.State = None,
    stream: options.Stream = None,
    rules: options.Rules = None,
    workers: Workers = None,
    as_json: options.Json = False,
) -> None:
    """Choose an accelerator for a model, and write its description, its RTL, a test bench and a data sheet."""
    from edgewright.catalogue import description_of
    from edgewright.hardware.accelerator import generate, require_amaranth
    from edgewright.hardware.choosing import Budget, choose
    from edgewright.hardware.exploring.designs import Design, is_unedited
    from edgewright.hardware.sheets.datasheet import datasheet
    from edgewright.hardware.sheets.summary import summary
    from edgewright.toolchain.verilator import require_verilator
    from edgewright.toolchain.yosys import require_yosys

    if target is not None and (multipliers, memory, style) != (None, None, None):
        raise InputError("-t gives the design, so there is no budget or style to choose by: search with `explore`")
    if target is None and (settings or units):
        raise InputError("--set and --unit are for a chip of yours: give it with -t")
    if objective not in ("cycles", "energy"):
        raise InputError(f"--objective is cycles or energy, not {objective!r}")
    size = options.byte_count("--memory", memory)
    budget = Budget(_MULTIPLIERS if multipliers is None else multipliers, _MEMORY if size is None else size)
    for wanted, require in (True, require_amaranth), (check, require_verilator), (synthesise, require_yosys):
        if wanted:
            require()
    job = job_of(
        model, target or "c", settings, shapes, constants, state, stream, rounding=rounding, objective=objective,
        rules=rules,
    )  # fmt: skip
    given = tuple((name, options.value_of(text)) for name, text in options.pairs("--set", settings, "").items())
    design = None if target is None else Design(description_of(target), given)
    read = [model, *job.source.weight_files, *map(Path, rules or ())]
    for name in _FILES:
        require_writable(output / name)
        require_not_read(output / name, read)
    described = read_bytes(output / "chip.py", _MOST_BYTES, InputError) if (output / "chip.py").is_file() else None
    stays = design is not None and not given and design.description.text == described
    if described is not None and not (stays or is_unedited(described)):
        raise InputError(f"{output / 'chip.py'} is yours, or was edited: give it with -t, move it, or change -o")
    with progress() as step:
        choice = None if design else choose(job, budget, style, workers, step)
        design = choice.design if choice else design
        assert design is not None
        made = generate(job, design, choice, units or [], check=check, synthesise=synthesise, progress=step)
    files = {name: own for name, own in made.files.items() if name != "chip.py" or not stays}
    write_files(output, files := files | {"datasheet.md": datasheet(made).encode()})
    lines = (wrapped(f"{name + ':':21}{value}", 21) for name, value in summary(made))
    print(json.dumps(made.to_dict(), indent=2) if as_json else "\n".join(lines))
    tell(f"wrote {', '.join(files)} in {output}")
    if job.chip.core.units and not (units or made.plan.instructions):
        every = " ".join(f"--unit {unit.name}" for unit in (*job.chip.units, *job.chip.core.units))
        tell(f"the core's instructions are left out. For all of it: {every}")
    unused = made.plan.units and not made.profile.offloaded
    for reason in dict.fromkeys(why for layer in made.profile.layers if unused and layer.macs for why in layer.refused):
        tell(f"a layer stays on the cores; {reason}")
    if b"__file__" in design.description.text:
        tell(f"{target} uses its own place, and chip.py lies elsewhere: copy the files that it reads")
    failed = (made.check and not (made.check.exact and made.check.uses_rtl)) or (
        made.synthesis and made.synthesis.latches
    )
    raise typer.Exit(1 if failed else 0)
