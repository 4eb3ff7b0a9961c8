"""Files that are not models that we read, and what to do about each."""

import io
import zipfile
from pathlib import Path

from edgewright.errors import ModelError

# Without the setting, TensorFlow cannot convert a recurrent layer whose batch is free.
_FROM_KERAS = """Convert it, and compile model.tflite:
  import pathlib, tensorflow as tf
  converter = tf.lite.TFLiteConverter.from_keras_model(tf.keras.models.load_model({path!r}, compile=False))
  converter._experimental_default_to_single_batch_in_tensor_list_ops = True
  pathlib.Path("model.tflite").write_bytes(converter.convert())"""
_FROM_SAVED_MODEL = """Convert it, and compile model.tflite:
  import pathlib, tensorflow as tf
  converter = tf.lite.TFLiteConverter.from_saved_model({path!r})
  converter._experimental_default_to_single_batch_in_tensor_list_ops = True
  pathlib.Path("model.tflite").write_bytes(converter.convert())"""
_FROM_TORCHSCRIPT = """If you trust it, export it with an input of the right shape, and compile model.onnx:
  import torch
  torch.onnx.export(torch.jit.load({path!r}).eval(), (example,), "model.onnx", dynamo=False)"""
_FROM_PICKLE = """If you trust it, load it into its network, export that, and compile model.pt2:
  import torch
  network.load_state_dict(torch.load({path!r}))  # or, for a whole module: torch.load(…, weights_only=False)
  torch.export.save(torch.export.export(network.eval(), (example,)), "model.pt2")"""
_FROM_SAFETENSORS = """Load them into their network, export that, and compile model.pt2:
  import safetensors.torch, torch
  safetensors.torch.load_model(network, {path!r})
  torch.export.save(torch.export.export(network.eval(), (example,)), "model.pt2")"""
_PICKLE = "is a pickle, which is never loaded, since it can run any code. " + _FROM_PICKLE
_FORMATS = ".tflite, .onnx, .pt2 or StableHLO"

_SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model: run `git lfs pull` to fetch it",
    b"/annex/objects": "is a git-annex pointer, not the model: run `git annex get` to fetch it",
    b"<": "is a web page, not a model: download the raw file instead",
    b"{": f"is JSON, not a model: export the model as {_FORMATS}",
    b"\x89HDF": "is an HDF5 file, such as a Keras model. " + _FROM_KERAS,
    b"\x93NUMPY": "is a NumPy array, not a model: name the model first, and give samples with -i",
    b"\x7fELF": "is a compiled program, from which no model can be read: give the file that it was compiled from",
    b"\x1f\x8b": "is compressed with gzip: unpack it first",
    b"\x80": _PICKLE,
    b"HloModule": 'is XLA\'s HLO text: ask for StableHLO instead, with `stage="stablehlo"` or `lower(…).as_text()`',
}
# A zip archive is known by the name of a member. The first that fits counts.
_MEMBERS = {
    "model.weights.h5": "is a Keras model. " + _FROM_KERAS,
    "constants.pkl": "is TorchScript, which holds pickles and is never loaded. " + _FROM_TORCHSCRIPT,
    "data.pkl": _PICKLE,
}
# Formats with no signature of their own. The name is consulted only once the content has been refused.
_SUFFIXES = {
    ".nir": "is not NIR, which is an HDF5 file: export it again with nir.write",
    ".pb": "looks like a TensorFlow graph: convert it to .tflite with tf.lite.TFLiteConverter",
    ".safetensors": "holds only weights. " + _FROM_SAFETENSORS,
    ".ort": "is in ONNX Runtime's own format: use the .onnx file that it was made from",
}


def _refusal(path: Path, problem: str, to_load: Path | None = None) -> ModelError:
    return ModelError(f"{path} {problem.format(path=str(to_load or path))}")


def not_a_model(path: Path, detail: str = "") -> ModelError:
    if path.suffix.lower() == ".onnx":
        return ModelError(f"{path} is cut short, or is not an ONNX model{detail}: export or download it again")
    unknown = f"is cut short, or is not a model that can be read: export it as {_FORMATS}"
    return _refusal(path, _SUFFIXES.get(path.suffix.lower(), unknown))


def refuse_saved_model(path: Path) -> None:
    folder = path.parent if path.name == "saved_model.pb" else path
    if (folder / "saved_model.pb").is_file():
        raise _refusal(path, "is a TensorFlow SavedModel. " + _FROM_SAVED_MODEL, folder)


def refuse_by_signature(path: Path, start: bytes) -> None:
    for signature, problem in _SIGNATURES.items():
        if start.startswith(signature) and path.suffix.lower() != ".safetensors":
            raise _refusal(path, problem)


def members_of(path: Path, content: bytes) -> set[str]:
    """The names in a zip archive, without their folders."""
    try:
        return {name.rpartition("/")[2] for name in zipfile.ZipFile(io.BytesIO(content)).namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise ModelError(f"{path} is a zip archive that is cut short or damaged: export or download it again") from None


def not_a_program(path: Path, members: set[str]) -> ModelError:
    other = f"is a zip archive (such as a NumPy file), not a model: export the model as {_FORMATS}"
    return _refusal(path, next((problem for name, problem in _MEMBERS.items() if name in members), other))
