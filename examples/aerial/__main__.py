"""Segments an aerial picture that is far larger than the chip's memory, a tile at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont
from rich.progress import track

import edgewright as ew
from examples import common, pictures
from examples.aerial import land

MODEL = Path(__file__).with_name("land_int8.onnx")
_COLOURS = ["#e8e2b8", "#2e7d4f", "#3b82d6", "#444444", "#e0442e"]
_COLOURS += [f"hsl({137 * number % 360}, 70%, 55%)" for number in range(len(_COLOURS), 256)]
_CHECKED, _SHOWN = 2, 760  # tiles; pixels


def tiles(pixels: np.ndarray, camera: pictures.Camera, halo: int) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Each has a halo that only feeds its middle, so that no seam shows. Past its edge, the picture repeats that."""
    sizes = camera.height, camera.width
    for corner in itertools.product(*(range(0, whole, size - 2 * halo) for whole, size in zip(pixels.shape, sizes))):
        around = ((np.arange(size) + at - halo).clip(0, n - 1) for at, size, n in zip(corner, sizes, pixels.shape))
        yield tuple(slice(at, at + size - 2 * halo) for at, size in zip(corner, sizes)), camera(pixels[np.ix_(*around)])


def classes_in(output: np.ndarray, camera: pictures.Camera) -> np.ndarray:
    """For each pixel of the tile, from classes or their scores, which may be coarser."""
    if output.ndim not in (3, 4) or (output.ndim == 3 and output.dtype.kind == "f"):
        raise common.Refusal(f"an output of {output.shape} holds neither a class nor scores for each pixel")
    found = output[0]
    if found.ndim == 3:
        axis = 0 if found.shape[0] < found.shape[2] or (found.shape[0] == found.shape[2] and camera.planar) else 2
        if found.shape[axis] < 2:
            raise common.Refusal(f"an output of {output.shape} has one score a pixel: give one for each class")
        found = found.argmax(axis)
    return found[np.ix_(*(np.arange(n) * own // n for n, own in zip((camera.height, camera.width), found.shape)))]


def segment(program, camera: pictures.Camera, pixels: np.ndarray, halo: int) -> np.ndarray:
    found = np.zeros(pixels.shape[:2], np.uint8)
    for place, tile in track(tiles(pixels, camera, halo), "segmenting", transient=True):
        height, width = found[place].shape
        found[place] = classes_in(program.run(tile)[0], camera)[halo : halo + height, halo : halo + width]
    return found


def side_by_side(pixels: np.ndarray, classes: Image.Image, shares: np.ndarray, names: list[str]) -> Image.Image:
    size = [max(round(side * _SHOWN / max(classes.size)), 1) for side in classes.size]
    pen = ImageDraw.Draw(sheet := Image.new("RGB", (2 * _SHOWN + 8, size[1] + 36), "white"))
    for number, own in enumerate([Image.fromarray(pixels), classes.convert("RGB")]):
        sheet.paste(own.resize(size, Image.Resampling.BOX), (number * (_SHOWN + 8), 0))
    for number, kind in enumerate(np.argsort(-shares)[: min(np.count_nonzero(shares), 8)]):
        pen.rectangle((left := 8 + 190 * number, size[1] + 9, left + 18, size[1] + 27), _COLOURS[kind])
        pen.text((left + 24, size[1] + 8), f"{names[kind]} {shares[kind]:.1%}", "black", ImageFont.load_default(16))
    return sheet


def main() -> None:
    parser = common.options("aerial", __doc__, MODEL, "pulp-ne16")
    parser.add_argument("picture", nargs="?", type=Path, help="default: made-up country")
    parser.add_argument("--halo", type=common.within(0, 4096, int), default=16, help="how far your model looks")
    parser.add_argument("--rows-a-second", type=common.within(0.001, 1e6), default=40, help="of pixels, for the budget")
    parser.add_argument("--side", type=common.within(128, 8192, int), default=3072, help="of the default picture")
    pictures.add_options(parser)
    given = parser.parse_args()
    names, halo = pictures.names_of(given, land.NAMES * (given.model == MODEL)), given.halo
    pixels, truth = (
        (np.asarray(pictures.read(given.picture)), None)
        if given.picture
        else land.land(np.random.default_rng(1), given.side)
    )
    program, here = ew.compile(given.model, common.chip_of(given), name="aerial"), ew.compile(given.model)
    if 2 * halo >= min((camera := pictures.Camera(program, given)).height, camera.width):
        raise common.Refusal(f"--halo {halo} leaves nothing of a tile of {camera.width} x {camera.height}: lower it")
    found, checked = (
        segment(here, camera, pixels, halo),
        [own for _, own in itertools.islice(tiles(pixels, camera, halo), _CHECKED)],
    )
    same = np.mean([np.equal(*(classes_in(own.run(tile)[0], camera) for own in (here, program))) for tile in checked])
    across, down = (
        -(-whole // (size - 2 * halo)) for whole, size in zip(found.shape[::-1], (camera.width, camera.height))
    )
    print(f"{found.shape[1]:,} x {found.shape[0]:,} pixels, or {pixels.size:,} bytes, are {across * down:,} tiles.")
    print(f"They ran in the library for this machine. On {len(checked)} of them, the chip's gives {same:.2%} the same.")
    if truth is not None and given.model == MODEL:
        overlaps = (
            np.mean(found[(found == n) | (truth == n)] == truth[(found == n) | (truth == n)]) for n in np.unique(truth)
        )
        print(
            f"{np.mean(found == truth):.1%} of the pixels are right, and the mean IoU is {np.mean(list(overlaps)):.2f}."
        )
    seconds = (camera.height - 2 * halo) / given.rows_a_second / across
    common.show_costs(program.profile(checked[0]), f"tile of {camera.width} x {camera.height}", seconds)
    program.save(given.output)
    (classes := Image.fromarray(found)).putpalette([part for colour in _COLOURS for part in ImageColor.getrgb(colour)])
    stem, shares = (
        given.output / (given.picture.stem if given.picture else "country"),
        np.array(classes.histogram()) / found.size,
    )
    pictures.save(classes, Path(f"{stem}_classes.png"))
    pictures.save(side_by_side(pixels, classes, shares, names), Path(f"{stem}_overview.png"))
    print(f"Wrote {stem}_classes.png and {stem}_overview.png, and the C library beside them.")


if __name__ == "__main__":
    common.run(main)
