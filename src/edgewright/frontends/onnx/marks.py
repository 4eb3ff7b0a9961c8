"""What Edgewright notes in an ONNX file's metadata: outputs that are fed back, and each layer's budget of error."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from onnx import ModelProto

from edgewright.errors import ModelError

PART = " #"  # in a marked file, a node's name is its layer's, this, and a number
_KEY, _VERSION = "edgewright", 1


@dataclass(frozen=True)
class Marks:
    state: Mapping[str, str] = field(default_factory=dict)  # from outputs to inputs
    error_budgets: Mapping[str, float] = field(default_factory=dict)  # by node

    def write(self, model: ModelProto) -> None:
        model.metadata_props.add(key=_KEY, value=json.dumps({"version": _VERSION, **vars(self)}))

    @staticmethod
    def read(name: str, model: ModelProto) -> "Marks | None":
        text = next((entry.value for entry in model.metadata_props if entry.key == _KEY), None)
        if text is None:
            return None
        try:
            found = json.loads(text)
            if found["version"] > _VERSION:
                raise ModelError(f"{name} was written by a later Edgewright: upgrade, or write it again with this one")
            state = {str(output): str(fed) for output, fed in found["state"].items()}
            return Marks(state, {str(node): float(budget) for node, budget in found["error_budgets"].items()})
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise ModelError(
                f"{name} has damaged metadata under {_KEY!r}: remove it, or write the model again"
            ) from None
