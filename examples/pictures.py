"""Pictures, as files and as models' inputs."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from examples.common import Refusal, within, write

Image.MAX_IMAGE_PIXELS = 1 << 29  # it refuses twice as many


def read(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
            return (upright.point(lambda value: value / 257) if upright.mode.startswith("I") else upright).convert(
                "RGB"
            )
    except (Image.UnidentifiedImageError, Image.DecompressionBombError, ValueError) as problem:
        raise Refusal(f"{path} cannot be read as a picture ({problem}): save it as PNG or JPEG") from None


def save(image: Image.Image, path: Path) -> None:
    write(path, lambda stream: image.save(stream, "PNG"))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--names", type=Path, metavar="FILE", help="your model's classes, one a line")
    parser.add_argument(
        "--pixels", type=span, default=(0, 1), metavar="BLACK:WHITE", help="what it takes (default: 0:1)"
    )
    parser.add_argument("--bgr", action="store_true", help="it takes blue first")


def span(text: str) -> tuple[float, float]:
    black, white = map(within(-1e6, 1e6), text.split(":"))
    return black, white


def names_of(given: argparse.Namespace, own: list[str] | None) -> list[str]:
    """With numbers for the classes that have no name."""
    names = given.names.read_text("utf-8-sig", "replace").splitlines() if given.names else own or []
    return [*names, *map(str, range(len(names), 10_000))]


class Camera:
    """Gives a model RGB bytes in its own layout and type. A uint8 input gets them as they are."""

    def __init__(self, program, given: argparse.Namespace) -> None:
        self.port, shape = program.inputs[0], program.inputs[0].shape
        if len(program.inputs) > 1 or len(shape) != 4 or shape[0] != 1 or 3 not in shape[1::2]:
            raise Refusal(f"{given.model} must take one picture, as [1, 3, height, width] or [1, height, width, 3]")
        self.planar, self.order = shape[1] == 3, slice(None, None, -1 if given.bgr else 1)
        self.height, self.width = shape[2:] if self.planar else shape[1:3]
        levels = np.arange(256) if self.port.dtype == np.uint8 else np.linspace(*given.pixels, 256)
        if self.port.scale and self.port.dtype != np.uint8:
            ends = np.iinfo(self.port.dtype)
            levels = (np.rint(levels / self.port.scale) + self.port.zero_point).clip(ends.min, ends.max)
        self.levels = levels.astype(self.port.dtype)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        values = self.levels[pixels[..., self.order]]
        return np.ascontiguousarray(values.transpose(2, 0, 1) if self.planar else values)[None]


def real(values: np.ndarray, port) -> np.ndarray:
    return (values.astype(np.float32) - (port.zero_point or 0)) * (port.scale or 1)


def clouds(chance: np.random.Generator, size: tuple[int, int], grain: float) -> np.ndarray:
    """Smooth noise as [height, width], with a deviation near one."""
    knots = chance.standard_normal([int(side / grain) + 2 for side in size[::-1]], np.float32)
    return np.asarray(
        Image.fromarray(knots).resize(size, Image.Resampling.BICUBIC, (0, 0, size[0] / grain, size[1] / grain))
    )
