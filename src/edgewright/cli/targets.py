import json
from dataclasses import asdict

from edgewright.cli.options import Json
from edgewright.cli.terminal import wrapped


def targets(as_json: Json = False) -> None:
    """List the chips that can be compiled for."""
    from edgewright.catalogue import shipped

    if as_json:
        print(json.dumps([asdict(chip) for chip in shipped()], indent=2))
        return
    for chip in shipped():
        print(wrapped(f"{chip.name:11} {chip.summary}", 12))
