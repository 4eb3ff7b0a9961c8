"""Reading models. The format is told from the content, not from the file's name."""

import os
from pathlib import Path

from edgewright.errors import ModelError
from edgewright.files import read_bytes
from edgewright.frontends.source import Source

MAX_MODEL_BYTES = (1 << 31) - 1  # the limit of both FlatBuffers and Protocol Buffers

_FOREIGN = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model: run `git lfs pull` to fetch it",
    b"/annex/objects": "is a git-annex pointer, not the model: run `git annex get` to fetch it",
    b"<": "is a web page, not a model: download the raw file instead",
    b"{": "is JSON, not a model: export the model as .tflite or .onnx",
    b"PK\x03\x04": "is a zip archive (such as a PyTorch, Keras or NumPy file): export the model as .tflite or .onnx",
    b"\x89HDF": "is an HDF5 file (such as a Keras model): convert it to .tflite with tf.lite.TFLiteConverter",
    b"\x93NUMPY": "is a NumPy array, not a model: name the model first, and give samples with -i",
    b"\x1f\x8b": "is compressed with gzip: unpack it first",
    b"\x80": "looks like a pickle, which is never loaded: export the model with torch.onnx.export",
}
# Formats with no signature of their own. The name is consulted only once the content has been refused.
_FOREIGN_SUFFIXES = {
    ".nir": "is a spiking network in NIR, which is not supported: only .tflite and .onnx models can be compiled",
    ".pb": "looks like a TensorFlow graph: convert it to .tflite with tf.lite.TFLiteConverter",
    ".safetensors": "holds only weights: load them into their network, and export that with torch.onnx.export",
    ".ort": "is in ONNX Runtime's own format: use the .onnx file that it was made from",
}


def not_a_model(path: Path, detail: str = "") -> ModelError:
    if path.suffix.lower() == ".onnx":
        return ModelError(f"{path} is cut short, or is not an ONNX model{detail}: export or download it again")
    neither = "is neither a TFLite nor an ONNX model, or is cut short: export it as .tflite or .onnx"
    return ModelError(f"{path} {_FOREIGN_SUFFIXES.get(path.suffix.lower(), neither)}")


def load(model: object) -> Source:
    """Read a model from a path or an `onnx.ModelProto`."""
    if isinstance(model, str | os.PathLike):
        return _load_file(Path(model))
    if type(model).__name__ == "ModelProto":
        from edgewright.frontends import onnx

        return onnx.from_proto(model)  # type: ignore[arg-type]
    raise ModelError(
        f"a model must be the path of a .tflite or .onnx file or an onnx.ModelProto, not {type(model).__name__}"
    )


def _load_file(path: Path) -> Source:
    content = read_bytes(path, MAX_MODEL_BYTES, ModelError)
    if not content:
        raise ModelError(f"{path} is empty: export or download the model again")
    if content[4:8] == b"TFL3":
        from edgewright.frontends import tflite

        return tflite.from_bytes(path, content)
    start = content[:64].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"\x89HDF") and path.suffix.lower() == ".nir":
        raise not_a_model(path)
    for signature, problem in _FOREIGN.items():
        if start.startswith(signature):
            raise ModelError(f"{path} {problem}")
    if path.suffix.lower() == ".tflite":
        raise ModelError(f"{path} is not a TFLite model (it lacks the TFL3 mark): export or download it again")
    from edgewright.frontends import onnx

    return onnx.from_bytes(path, content)
