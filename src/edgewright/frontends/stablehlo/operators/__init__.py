"""The converters from StableHLO's operators to `nn`'s. Importing a module registers those that it holds."""

import importlib
import pkgutil

from edgewright.frontends.stablehlo.node import CONVERTERS

__all__ = ["CONVERTERS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
