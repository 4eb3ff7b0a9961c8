import json
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options
from edgewright.cli.jobs import Asked, chip_of, compiling
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import require_writable
from edgewright.progress import progress


@compiling
def verify(
    asked: Asked,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The time for each layer's proof.")] = 20,
    units: Annotated[
        list[str] | None, typer.Option("--unit", metavar="NAME=FILE", help="Your own model of a unit, in C or RTL.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Write traces, vectors and counterexamples.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Prove that the compiled code computes MODEL. That may also be a chip, or a file of rules, to check alone."""
    from edgewright.proofs.verify import Verifier, kind_of

    files: dict[str, list[str]] = {}
    for name, file in (
        pair for text in units or () for pair in options.pairs("--unit", [text], "engine=engine.v").items()
    ):
        files.setdefault(name, []).append(file)
    subject, kind = asked.given["model"], kind_of(asked.given["model"])
    if kind != "model" and (unused := asked.changed() - ({"settings"} if kind == "chip" else set())):
        raise InputError(f"{subject} is a {kind}, and --{min(unused)} is for a model: leave it out")
    if output:
        require_writable(output / "trace.jsonl")
    with progress() as step:
        verifier = Verifier(timeout, files, step)
        if kind == "chip":
            found = verifier.chip(chip_of(str(subject), asked.given["settings"]))
        else:
            found = verifier.model(asked.job) if kind == "model" else verifier.rules(subject)
        written = found.save(output) if output else []
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    if output:
        tell(f"wrote {', '.join(written)} in {output}" if written else "there is no trace or counterexample to write")
    elif any(finding.counterexample for finding in found.refuted):
        tell("give -o DIR to save the inputs on which it goes wrong")
    raise typer.Exit(1 if found.refuted else 0)
