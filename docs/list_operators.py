"""Prints docs/operators.md from the front ends' own tables: python docs/list_operators.py > docs/operators.md"""

import textwrap
from collections.abc import Iterable, Iterator

from onnx import defs

from edgewright.frontends.onnx.operators import CONVERTERS as ONNX
from edgewright.frontends.pytorch.control import CONVERTERS as PYTORCH_CONTROL
from edgewright.frontends.pytorch.operators import COMPLEX_CONVERTERS as PYTORCH_COMPLEX
from edgewright.frontends.pytorch.operators import CONVERTERS as PYTORCH
from edgewright.frontends.stablehlo.operators import CONVERTERS as STABLEHLO
from edgewright.frontends.tflite.converters import CONVERTERS as TFLITE
from edgewright.frontends.tflite.custom import CONVERTERS as TFLITE_CUSTOM


def listed(title: str, names: Iterable[str]) -> str:
    ordered = sorted(set(names), key=lambda name: (name.lower(), name))
    return textwrap.fill(f"**{title}** ({len(ordered)}): " + ", ".join(f"`{name}`" for name in ordered), 120)


def by_prefix(names: Iterable[str], plain: str) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for prefix, _, name in (name.rpartition(".") for name in names):
        groups.setdefault(prefix, []).append(name)
    return (listed(prefix or plain, group) for prefix, group in sorted(groups.items()))


def onnx_sections() -> Iterator[str]:
    others = [schema for schema in defs.get_all_schemas() if not schema.domain and schema.name not in ONNX]
    defined = {schema.name for schema in others if schema.has_function or schema.has_context_dependent_function}
    defined.discard("Bernoulli")  # its definition draws random numbers
    yield from by_prefix(ONNX, "Standard")
    yield listed(f"Through their own definitions, as of opset {defs.onnx_opset_version()}", defined)
    yield listed("Not supported", {schema.name for schema in others} - defined)


def tflite_sections() -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, converter in sorted(TFLITE.items()):
        groups.setdefault(", ".join(sorted(converter.types)) or "any", []).append(f"`{name}`")
    rows = (f"| {', '.join(names)} | {types} |" for types, names in groups.items())
    yield "\n".join(["| Operators | Types of their data |", "|---|---|", *rows])
    yield listed("Custom operators that are built in", TFLITE_CUSTOM)


def page() -> str:
    parts = [
        "# Supported operators",
        "`python docs/list_operators.py` prints this page from the importers' tables. Each format's page has the\n"
        "limits on attributes and types. Any other operator can be [defined as a kernel](custom-operators.md).",
        "## [ONNX](onnx.md)",
        *onnx_sections(),
        "## [TFLite](tflite.md)",
        *tflite_sections(),
        "## [PyTorch](pytorch.md)",
        "Other operators are supported where PyTorch decomposes them into these.",
        *by_prefix([*PYTORCH, *PYTORCH_CONTROL], "aten"),
        listed("On complex tensors, besides movement", PYTORCH_COMPLEX),
        "## [StableHLO](stablehlo.md)",
        *by_prefix(STABLEHLO, "stablehlo"),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
