"""Made-up scenes: road signs and other shapes, drawn over a photograph."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from sklearn.datasets import load_sample_image

NAMES = ["stop", "give way", "speed limit", "turn", "no entry"]
_RED, _WHITE, _BLUE, _BLACK = (200, 25, 35), (240, 240, 240), (20, 80, 180), (20, 20, 20)
photo = functools.cache(lambda name: Image.fromarray(load_sample_image(name)))


@functools.cache
def _sign(kind: int, variant: int) -> Image.Image:
    draw = ImageDraw.Draw(image := Image.new("RGBA", (128, 128)))
    if kind == 0:
        draw.regular_polygon((64, 64, 68), 8, fill=_RED, outline=_WHITE, width=3)
        draw.text((64, 64), "STOP", _WHITE, ImageFont.load_default(42), "mm", stroke_width=1)
    elif kind == 1:
        draw.polygon([(0, 8), (127, 8), (64, 120)], _WHITE, _RED, 14)
    elif kind == 2:
        draw.ellipse((0, 0, 127, 127), _WHITE, _RED, 14)
        draw.text((64, 64), str(20 + 10 * variant), _BLACK, ImageFont.load_default(64), "mm", stroke_width=1)
    elif kind == 3:
        draw.ellipse((0, 0, 127, 127), _BLUE, _WHITE, 3)
        draw.polygon([(64, 14), (96, 56), (74, 56), (74, 112), (54, 112), (54, 56), (32, 56)], _WHITE)
        return image.rotate(45 * variant, Image.Resampling.BILINEAR)
    else:
        draw.ellipse((0, 0, 127, 127), _RED)
        draw.rectangle((16, 53, 111, 75), _WHITE)
    return image


def _background(chance: np.random.Generator, source: Image.Image, side: int) -> Image.Image:
    width = chance.integers(100, min(source.size))
    left, top = (chance.integers(whole - width + 1) for whole in source.size)
    return source.resize((side, side), Image.Resampling.BILINEAR, (left, top, left + width, top + width))


def scene(
    chance: np.random.Generator, source: Image.Image, side: int, varied: bool = False
) -> tuple[Image.Image, list]:
    """The picture, and each sign's class and corners. For training, it is `varied` in colours and clutter."""
    image, found = _background(chance, source, side), []
    if varied:
        image = Image.merge("RGB", [image.getchannel(int(n)) for n in chance.integers(3, size=3)]).rotate(
            90 * chance.integers(4)
        )
        image = image.point(
            [int(255 * (n / 255) ** power) for power in chance.uniform(0.4, 2.2, 3) for n in range(256)]
        )
    for _ in range(chance.integers(9 if varied else 3)):
        colours = [_RED, _WHITE, _BLUE, *map(tuple, chance.integers(256, size=(4, 3)).tolist())]
        circle, sides = (
            (*chance.uniform(0, side, 2), side * chance.uniform(0.03, 0.25)),
            int(chance.choice([3, 4, 4, 30])),
        )
        ImageDraw.Draw(image).regular_polygon(circle, sides, chance.uniform(0, 90), colours[chance.integers(7)])
    for kind in chance.integers(len(NAMES), size=chance.integers(0 if varied else 3, 6)):
        height = side * np.exp(chance.uniform(*np.log((0.11, 0.45))))
        sign = _sign(kind, chance.integers(8)).resize((int(height * chance.uniform(0.75, 1.1)), int(height)))
        sign = sign.rotate(chance.normal(0, 6), Image.Resampling.BILINEAR, expand=True)
        sign, light = sign.crop(sign.getbbox()), chance.uniform(0.55, 1.1) * chance.uniform(0.9, 1.1, 3)
        corner = np.array([chance.integers(side - own) for own in sign.size])
        box = np.append(corner, corner + sign.size)
        if not any((box[:2] < other[2:]).all() and (other[:2] < box[2:]).all() for _, other in found):
            lit = (np.asarray(sign)[..., :3] * light + chance.uniform(0, 40)).clip(0, 255).astype(np.uint8)
            image.paste(Image.fromarray(lit), corner.tolist(), sign)
            found.append((kind, box))
    return image.filter(ImageFilter.GaussianBlur(chance.uniform(0, side / 160))), found
