"""Folders of images or WAV files, with a subfolder for each class if they are labelled."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edgewright.errors import InputError
from edgewright.extras import imported
from edgewright.ir.elements import Array

Pixels = str | None
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_MAX_FILES, _MAX_BYTES = 100_000, 1 << 30
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    except OSError as problem:
        raise InputError(f"{folder} cannot be read ({problem.strerror}): check its permissions") from None


def _files(folder: Path) -> list[Path]:
    return [path for path in _listed(folder) if path.suffix.lower() in (*_IMAGES, ".wav") and path.is_file()]


def read_folder(
    folder: Path, shape: tuple[int, ...], streams: bool, pixels: Pixels, tell: Callable[[str], object]
) -> tuple[list[Array], Array | None]:
    """An array for each file, and its class. A model that `streams` takes a whole WAV file, in frames of `shape`."""
    classes, loose = [path for path in _listed(folder) if path.is_dir()], _files(folder)
    numbered = all(re.fullmatch(r"[0-9]{1,6}", path.name) for path in classes)
    found = [(file, int(path.name) if numbered else n) for n, path in enumerate(classes) for file in _files(path)]
    if found and loose:
        raise InputError(f"{folder} has {loose[0].name} beside the folders of classes: move it into one, or out")
    files = loose or [file for file, _ in found]
    if not files:
        raise InputError(f"{folder} holds no images or WAV files, in it or one level down: check the path")
    if len(files) > _MAX_FILES or len(files) * 4 * np.prod(shape) > _MAX_BYTES:
        raise InputError(
            f"{folder} holds more than {_MAX_FILES:,} files, or {_MAX_BYTES:,} bytes of samples: use fewer"
        )
    if len(kinds := {file.suffix.lower() == ".wav" for file in files}) > 1:
        raise InputError(f"{folder} holds both images and WAV files: keep one kind")
    if found and not numbered:
        names = ", ".join(f"{n} {path.name}" for n, path in enumerate(classes[:6])) + ", ..." * (len(classes) > 6)
        tell(f"{folder}: classes are in the order of their names ({names}). Name the folders by number for another")
    samples = _sounds(files, shape, streams, tell) if kinds.pop() else _images(files, shape, pixels, tell)
    return samples, np.array([label for _, label in found]) if found else None


def _scaled(image: Array, pixels: str) -> Array:
    if pixels == "imagenet":
        if image.shape[-1] != 3:
            raise InputError("pixels 'imagenet' is for colour, and the model takes grey: give a range, as in 0:255")
        return np.asarray((image - _IMAGENET[0]) / _IMAGENET[1])
    if not (ends := re.fullmatch(r"(-?\d+\.?\d*):(-?\d+\.?\d*)", pixels)):
        raise InputError(
            f"pixels is the values of black and white, as in 0:255 or -1:1, or for colour 'imagenet'; not {pixels!r}"
        )
    return image * (float(ends[2]) - float(ends[1])) + float(ends[1])


def _images(files: list[Path], shape: tuple[int, ...], pixels: Pixels, tell: Callable[[str], object]) -> list[Array]:
    pictures, turning = (imported(f"PIL.{name}", "reading images") for name in ("Image", "ImageOps"))
    sides = [extent for extent in shape if extent > 1]
    planar = len(sides) == 3 and sides[0] == 3 and sides[2] != 3
    height, width, *colours = [*sides[1:], 3] if planar else [*sides, 0, 0][: max(len(sides), 2)]
    if not width or colours not in ([], [3]):
        raise InputError(
            f"{files[0]} is an image, and the model's input, {shape}, is neither a grey one nor RGB: give arrays"
        )
    images, resized = [], 0
    for file in files:
        try:
            with pictures.open(file) as opened:
                picture = turning.exif_transpose(opened)
                picture = picture.point(lambda x: x / 257 + 0.5) if picture.mode.startswith("I") else picture
                picture = picture.convert("RGB" if colours else "L")
        except Exception as problem:  # each format's decoder has errors of its own
            raise InputError(f"{file} cannot be read as an image ({problem}): save it again, or remove it") from None
        resized += picture.size != (width, height)
        values = np.asarray(picture.resize((width, height), pictures.Resampling.BILINEAR), np.float32) / 255
        values = _scaled(values.reshape(height, width, -1), "0:1" if pixels is None else str(pixels))
        images.append((values.transpose(2, 0, 1) if planar else values).reshape(shape))
    if resized:
        tell(f"{resized:,} of the images were stretched to {width} by {height}")
    if pixels is None:
        tell("pixels were read as 0 to 1: if the model takes another range, give pixels, as in 0:255")
    return images


def _sounds(files: list[Path], shape: tuple[int, ...], streams: bool, tell: Callable[[str], object]) -> list[Array]:
    soundfile, size = imported("soundfile", "reading WAV files"), int(np.prod(shape))
    if size != max(shape, default=1):
        raise InputError(
            f"{files[0]} is sound, and the model's input, {shape}, is no run of samples: give its features as arrays"
        )
    sounds, rates, room = [], dict[int, Path](), _MAX_BYTES // 4
    for file in files:
        try:
            values, rate = soundfile.read(
                file, frames=room + 1 if streams else size + 1, dtype="float32", always_2d=True
            )
        except (RuntimeError, OSError, ValueError) as problem:
            raise InputError(f"{file} cannot be read as sound ({problem}): save it again, or remove it") from None
        if (room := room - len(values)) < 0:
            raise InputError(f"the sounds take more than {_MAX_BYTES:,} bytes: use fewer")
        if len(rates := {rate: file} | rates) > 1:
            raise InputError(
                f"{' and '.join(f'{path} has {n} Hz' for n, path in rates.items())}: resample them to the model's rate"
            )
        sounds.append(values.mean(1))
    if not streams and (odd := sum(len(sound) != size for sound in sounds)):
        tell(f"{odd:,} of the sounds were cut or padded to {size:,} samples")
    lengths = [max(-(-len(sound) // size), 1) * size if streams else size for sound in sounds]
    return [np.pad(sound[:n], (0, max(n - len(sound), 0))).reshape(-1, *shape) for sound, n in zip(sounds, lengths)]
