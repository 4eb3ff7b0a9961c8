"""Reading models. The format is told from the content, not from the file's name."""

import os
import re
from pathlib import Path

from edgewright.errors import InputError, ModelError
from edgewright.files import read_bytes
from edgewright.frontends import foreign
from edgewright.frontends.saved import VERSION_KEY, SavedSource
from edgewright.frontends.source import Holder, Source
from edgewright.frontends.spiking import NirSource

MAX_MODEL_BYTES = (1 << 31) - 1  # the limit of both FlatBuffers and Protocol Buffers
MANIFEST = "edgewright-frontier.json"  # the member by which a tuned file is known

_MLIR = re.compile(rb'ML\xefR|"?(builtin\.)?module\b|"?func\.func\b|#\w+ = |//')


def load(model: object, example_inputs: object = None) -> Source:
    """Read a model from a path, or take one of a framework's own objects."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "torch" in packages:
        from edgewright.frontends import pytorch

        return pytorch.from_object(model, example_inputs)
    if packages & {"jax", "jaxlib"}:
        from edgewright.frontends import stablehlo

        return stablehlo.from_object(model, example_inputs)
    if example_inputs is not None:
        raise InputError(
            "example_inputs is for a PyTorch module or the result of jax.jit: "
            + ("pass one of those" if callable(model) else "leave it out, and bind free sizes with shapes")
        )
    if isinstance(model, Source):
        return model
    if isinstance(model, Holder):
        return model._source
    if isinstance(model, str | os.PathLike):
        return _load_file(Path(model))
    if type(model).__name__ == "ModelProto":
        from edgewright.frontends import onnx

        return onnx.from_proto(model)  # type: ignore[arg-type]
    raise ModelError(
        "a model must be a file's path, an onnx.ModelProto, a PyTorch module or exported program, "
        f"or a function that JAX has exported, not {type(model).__name__}"
    )


def _load_file(path: Path) -> Source:
    foreign.refuse_saved_model(path)
    content = read_bytes(path, MAX_MODEL_BYTES, ModelError)
    if not content:
        raise ModelError(f"{path} is empty: export or download the model again")
    if content[4:8] == b"TFL3":
        from edgewright.frontends import tflite

        return tflite.from_bytes(path, content)
    if content.startswith(b"PK\x03\x04"):
        if MANIFEST in (members := foreign.members_of(path, content)):
            from edgewright.frontends.tuned import TunedSource
            from edgewright.frontends.tuned_file import Frontier

            return TunedSource.of(str(path), Frontier.unpack(str(path), content))
        if "archive_format" not in members:
            raise foreign.not_a_program(path, members)
        from edgewright.frontends import pytorch

        return pytorch.from_bytes(path, content)
    if content.startswith(b"\x89HDF") and (b"NIRGraph" in content or path.suffix.lower() == ".nir"):
        return NirSource.of(path, content)
    start = content[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
    if _MLIR.match(start):
        if VERSION_KEY.encode() in content:
            return SavedSource.of(str(path), content)
        from edgewright.frontends import linalg

        if linalg.is_linalg(content):
            return linalg.from_bytes(path, content)
    from edgewright.frontends import stablehlo

    if _MLIR.match(start) or stablehlo.is_wrapped(content):
        return stablehlo.from_bytes(path, content)
    foreign.refuse_by_signature(path, start)
    if path.suffix.lower() == ".tflite":
        raise ModelError(f"{path} is not a TFLite model (it lacks the TFL3 mark): export or download it again")
    from edgewright.frontends import onnx

    return onnx.from_bytes(path, content)
