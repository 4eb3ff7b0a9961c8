import json

from edgewright.cli.jobs import chip_of
from edgewright.cli.options import Json, Settings, Target


def passes(target: Target = "host", settings: Settings = None, as_json: Json = False) -> None:
    """List a target's passes, in order."""
    from edgewright.goals import DEFAULT
    from edgewright.pipeline import table
    from edgewright.system.hardware import Hardware

    stages = table(Hardware(chip_of(target, settings)), DEFAULT)
    rows = [{"name": s.name, "summary": s.summary + ", if you name it" * (not s.usual)} for s in stages]
    print(json.dumps(rows, indent=2) if as_json else "\n".join(f"{row['name']:11}{row['summary']}" for row in rows))
