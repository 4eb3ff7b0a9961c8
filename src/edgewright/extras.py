"""Importing the packages that only some tools need."""

import importlib
from typing import Any

from edgewright.errors import ToolchainError


def imported(module: str, purpose: str, extra: str = "accuracy") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ToolchainError(
            f'{purpose} needs {module}: run `pip install ".[{extra}]"` in a clone of the project'
        ) from None
