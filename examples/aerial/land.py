"""Made-up country as a drone sees it, at half a metre a pixel, with each pixel's class."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from examples.pictures import clouds

NAMES = ["field", "trees", "water", "road", "building"]
FIELD, TREES, WATER, ROAD, BUILDING = range(5)
_CROPS = (110, 135, 75), (150, 150, 90), (175, 160, 115), (130, 105, 80), (85, 120, 65)
_ROOFS = (170, 90, 70), (140, 75, 60), (205, 205, 200), (85, 85, 95), (150, 150, 155)
_WATERS = (45, 70, 90), (55, 85, 85), (70, 100, 125)


def _turned(centre: complex, size: complex, heading: complex) -> list[tuple[float, float]]:
    corners = centre + heading * np.array([size, size.conjugate(), -size, -size.conjugate()]) / 2
    return [(own.real, own.imag) for own in corners]


def land(chance: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    def shade(*colours) -> tuple[int, ...]:
        return tuple((chance.choice(colours) + chance.normal(0, 8) + chance.normal(0, 3, 3)).astype(int))

    def anywhere() -> tuple[complex, complex]:
        return complex(*chance.uniform(0, side, 2)), np.exp(2j * np.pi * chance.random())

    size, image = (side, side), Image.new("RGB", (side, side), shade(*_CROPS))
    for centre, heading in (anywhere() for _ in range(side**2 // 20_000)):
        ImageDraw.Draw(image).polygon(_turned(centre, complex(*chance.uniform(90, 330, 2)), heading), shade(*_CROPS))
    height, growth = (clouds(chance, size, grain) + clouds(chance, size, grain / 5) / 6 for grain in (420, 230))
    kinds = np.select([(abs(height) < 0.07) | (height > 1.3), growth > 0.6], [WATER, TREES], FIELD).astype(np.uint8)
    pixels = np.asarray(image) * (1 + 0.04 * clouds(chance, size, 25) + 0.035 * clouds(chance, size, 1.5))[..., None]
    pixels[kinds == TREES] = (1 + 0.3 * clouds(chance, size, 4)[kinds == TREES, None]) * shade((55, 85, 50))
    pixels[kinds == WATER] = shade(*_WATERS)
    image, truth = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), Image.fromarray(kinds).copy()
    pen, marker, roads = ImageDraw.Draw(image), ImageDraw.Draw(truth), []
    for start, heading in (anywhere() for _ in range(2 + side // 300)):
        headings = heading * np.exp(1j * np.cumsum(chance.normal(0, 0.06, side // 12)))
        places, width = start + 24 * (np.cumsum(headings) - headings[: side // 24].sum()), int(chance.integers(7, 15))
        for tool, ink in (pen, shade((105, 105, 108), (150, 147, 142))), (marker, ROAD):
            tool.line([(own.real, own.imag) for own in places], ink, width, "curve")
        roads += zip(places, headings, np.sin(np.arange(len(places)) / 7 + chance.uniform(0, 7)))
    for place, heading, busy in roads:
        centre, plan = (
            place + heading * chance.choice([-1j, 1j]) * chance.uniform(21, 34),
            complex(*chance.uniform(13, 23, 2)),
        )
        if (
            busy > chance.uniform(-0.5, 1)
            and truth.crop([round(n) for n in (centre.real, centre.imag) * 2 + np.array([-9, -9, 9, 9])]).getextrema()[
                1
            ]
            < WATER
        ):
            pen.polygon(_turned(centre + 3 + 3j, plan, heading), (40, 48, 42))
            pen.polygon(_turned(centre, plan, heading), roof := shade(*_ROOFS))
            half = _turned(centre + heading * 0.25j * plan.imag, plan - 0.5j * plan.imag, heading)
            pen.polygon(half, tuple(own * 4 // 5 for own in roof))
            marker.polygon(_turned(centre, plan, heading), BUILDING)
    grain = 2 * chance.standard_normal((side, side, 1), np.float32)
    return (np.asarray(image.filter(ImageFilter.GaussianBlur(0.6))) + grain).clip(0, 255).astype(np.uint8), np.asarray(
        truth
    )
