"""All that users may rely on is listed in public_names.txt. Once released, a line there may grow, but never shrink.

To rewrite it after a deliberate change: python tests/test_public_names.py
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import typer

import edgewright as ew
from edgewright import catalogue, cli
from edgewright.accuracy.knobs.own import Layer
from edgewright.accuracy.results import Compressed, Tuned
from edgewright.artifact import TensorInfo
from edgewright.describe import Chip, Memory, Unit
from edgewright.describe.formats import Scaled
from edgewright.describe.memory import View
from edgewright.frontends.tuned_file import Point
from edgewright.profile import LayerProfile, Profile
from edgewright.program import Program
from edgewright.proofs.results import Verification
from edgewright.stopping import IR

LISTED = Path(__file__).with_name("public_names.txt")
MODULES = "", ".audio", ".describe", ".kernels", ".rules", ".integrations.onnx_backend"
RESULTS = Program, TensorInfo, Profile, LayerProfile, Compressed, Tuned, Point, IR, Verification, Layer
# The compiler reads descriptions through their other members, which are not promised.
PARTS = {
    Chip: "cores memories memory units with_costs with_units",
    Unit: "command",
    Memory: "addr view",
    View: "crop get",
    Scaled: "scaled",
}


def with_parameters(name, thing):
    if inspect.isclass(thing) and (issubclass(thing, Exception) or "__init__" not in vars(thing)):
        return name
    if not inspect.isclass(thing) and not inspect.isfunction(thing):
        return name
    signature = inspect.signature(thing)
    bare = [
        own.replace(annotation=own.empty, default=own.default if is_plain(own.default) else ...)
        for own in signature.parameters.values()
        if own.name != "self" and not own.name.startswith("_")
    ]
    return name + str(inspect.Signature(bare)).replace("Ellipsis", "...")


def is_plain(default):
    return default is inspect.Parameter.empty or isinstance(default, int | float | str | None)


def members(kind):
    fields = [own.name for own in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = sorted(name for name in {*fields, *dir(kind), *inspect.get_annotations(kind)} if not name.startswith("_"))
    return [with_parameters(f"{kind.__name__}.{name}", getattr(kind, name, None)) for name in names]


def commands(name, command):
    yield " ".join([name, *sorted(flag for own in command.params for flag in own.opts if flag.startswith("-"))])
    for verb, own in sorted(getattr(command, "commands", {}).items()):
        yield from commands(f"{name} {verb}", own)


def surface():
    for module in (importlib.import_module(f"edgewright{name}") for name in MODULES):
        yield from (with_parameters(f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)
    yield from (line for kind in RESULTS for line in members(kind))
    for kind, names in PARTS.items():
        yield from (line for line in members(kind) if re.split(r"[.(]", line)[1] in names.split())
    for name in (own.name for own in catalogue.shipped()):
        chip = importlib.import_module(module := f"edgewright.targets.{name.replace('-', '_')}").chip
        yield with_parameters(f"{module}.chip", chip)
    yield from commands("edgewright", typer.main.get_command(cli.app))


def test_the_public_names_are_those_listed():
    assert list(surface()) == LISTED.read_text().splitlines()
    assert dir(ew) == sorted(ew.__all__)


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in surface()))
