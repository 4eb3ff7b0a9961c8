from pathlib import Path

DESIGNS = {name: Path(__file__).with_name("designs") / f"{name}.py" for name in ("instructions", "engine", "hybrid")}
