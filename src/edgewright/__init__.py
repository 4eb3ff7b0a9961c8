"""Edgewright compiles trained neural networks to small, fast, static C for edge chips."""

import importlib
from typing import TYPE_CHECKING, Any

from edgewright.errors import EdgewrightError, NeedsConstant

if TYPE_CHECKING:
    from edgewright.accuracy.prune import prune
    from edgewright.accuracy.quantize import quantize
    from edgewright.accuracy.tune import tune
    from edgewright.catalogue import target
    from edgewright.compiler import compile
    from edgewright.frontends.chain import chain
    from edgewright.proofs.verify import verify
    from edgewright.stopping import opt, passes

__all__ = [
    "EdgewrightError",
    "NeedsConstant",
    "chain",
    "compile",
    "opt",
    "passes",
    "prune",
    "quantize",
    "target",
    "tune",
    "verify",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = {"chain": "edgewright.frontends.chain", "compile": "edgewright.compiler", "target": "edgewright.catalogue"}
_HOMES |= dict.fromkeys(["opt", "passes"], "edgewright.stopping") | {"verify": "edgewright.proofs.verify"}
_HOMES |= {name: f"edgewright.accuracy.{name}" for name in ("prune", "quantize", "tune")}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgewright' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
