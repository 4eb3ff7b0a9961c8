"""Finds objects with a YOLO-style detector on the simulated chip, and draws their boxes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

import edgewright as ew
from examples import common, pictures
from examples.detector import signs
from examples.detector.boxes import Box, boxes_in

MODEL = Path(__file__).with_name("signs_int8.onnx")
LEAST = 0.65


def seen(camera: pictures.Camera, image: Image.Image) -> np.ndarray:
    return camera(np.asarray(image.resize((camera.width, camera.height), Image.Resampling.BILINEAR)))


def detect(program, camera: pictures.Camera, image: Image.Image, least: float) -> list[Box]:
    output = pictures.real(program.run(seen(camera, image))[0], program.outputs[0])
    return boxes_in(output, (camera.width, camera.height), least)


def draw(image: Image.Image, boxes: list[Box], names: list[str]) -> Image.Image:
    pen, font = ImageDraw.Draw(drawn := image.copy()), ImageFont.load_default(size := max(max(image.size) // 36, 11))
    for corners, kind, score in boxes[::-1]:
        colour, box = ImageColor.getrgb(f"hsl({(60 + 137 * kind) % 360}, 100%, 70%)"), corners * np.tile(image.size, 2)
        pen.rectangle(box.tolist(), outline=colour, width=size // 5)
        label = f"{names[kind]} {score:.0%}"
        place = min(box[0], image.width - font.getlength(label)), max(box[1] - 1.2 * size, 0)
        pen.rectangle([place, (place[0] + font.getlength(label), place[1] + 1.2 * size)], colour)
        pen.text(place, label, "black", font)
    return drawn


def main() -> None:
    parser = common.options("detector", __doc__, MODEL, "pulp-ne16")
    parser.add_argument("picture", nargs="?", type=Path, help="default: road signs, drawn over a photograph")
    parser.add_argument("--least", type=common.within(0.01, 1), default=LEAST, help="the least score of a box")
    parser.add_argument("--fps", type=common.within(0.001, 10_000), default=30, help="frames a second, for the budget")
    parser.add_argument("--seed", type=common.within(1, 10**9, int), default=1, help="of the default picture")
    pictures.add_options(parser)
    given = parser.parse_args()
    chance, names = np.random.default_rng(given.seed), pictures.names_of(given, signs.NAMES * (given.model == MODEL))
    image = pictures.read(given.picture) if given.picture else signs.scene(chance, signs.photo("china.jpg"), 512)[0]
    program = ew.compile(given.model, common.chip_of(given), name="detector")
    boxes = detect(program, camera := pictures.Camera(program, given), image, given.least)
    for corners, kind, score in boxes:
        print(f"{score:4.0%}  {names[kind]}, at {np.rint(corners * np.tile(image.size, 2)).astype(int).tolist()}")
    common.show_costs(program.profile(seen(camera, image)), f"frame of {camera.width} x {camera.height}", 1 / given.fps)
    program.save(given.output)
    result = given.output / f"{given.picture.stem if given.picture else 'signs'}_boxes.png"
    pictures.save(draw(image, boxes, names), result)
    print(f"Wrote {result}, with {len(boxes)} box{'es' * (len(boxes) != 1)}, and the C library beside it.")


if __name__ == "__main__":
    common.run(main)
