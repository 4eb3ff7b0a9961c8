"""Compile a handwritten-digit classifier for a core, a cluster and an engine, and run it on their simulators.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak,
UCI Machine Learning Repository, CC BY 4.0). train.py made the model, and never saw the images used here.
"""

from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import edgewright as ew

MODEL = Path(__file__).with_name("digits_int8.onnx")
LIBRARY = Path("build/digits")
CHIP = "cv32e40p"
COMPARED = [
    ("a plain core", "rv32imc", "exact"),
    ("a core with SIMD", CHIP, "exact"),
    ("eight such cores", "pulp", "exact"),
    ("those and an engine", "pulp-ne16", "exact"),
    ("with its rounding", "pulp-ne16", "hardware"),
]
FULL_INK = 16
SHADES = " .:+#@"


def split_digits() -> list[np.ndarray]:
    """Training images, held-out images, and the labels of each. An image is 1x8x8, from 0 (paper) to 1 (ink)."""
    digits = load_digits()
    images = (digits.images[:, np.newaxis] / FULL_INK).astype(np.float32)
    return train_test_split(images, digits.target, test_size=0.25, stratify=digits.target, random_state=0)


def main() -> None:
    console = Console(highlight=False)
    _, images, _, labels = split_digits()

    print(f"Compiling {MODEL.name} for {CHIP}. Every cycle, time and energy below is simulated.")
    program = ew.compile(MODEL, target=CHIP)

    # The model is int8 from end to end, so the chip needs no floats.
    [pixels] = program.inputs
    quantised = np.clip(np.rint(images / pixels.scale) + pixels.zero_point, -128, 127).astype(pixels.dtype)
    predictions = np.array([program.run(image)[0].argmax() for image in quantised])
    right = predictions == labels
    print(f"\nAccuracy: {right.mean():.2%} ({right.sum()} of {right.size} held-out images)\n")

    shown = [*np.flatnonzero(right)[:3], *np.flatnonzero(~right)[:1]]
    console.print(gallery(images[shown], predictions[shown], labels[shown]))

    profile = program.profile(quantised[0])
    print(f"\n{profile}\n")

    console.print(comparison(quantised, labels))

    program.save(LIBRARY)
    print(f"\nThe C library is in {LIBRARY}: start with model.h.")


def gallery(images: np.ndarray, predictions: np.ndarray, labels: np.ndarray) -> Table:
    titles = [
        f"read as {prediction}" + (f", is {label}" if prediction != label else "")
        for prediction, label in zip(predictions, labels)
    ]
    table = Table(*titles, box=box.SQUARE)
    table.add_row(*map(drawing, images))
    return table


def drawing(image: np.ndarray) -> str:
    shades = np.rint(image[0] * (len(SHADES) - 1)).astype(int)
    return "\n".join("".join(SHADES[shade] * 2 for shade in row) for row in shades)


def comparison(images: np.ndarray, labels: np.ndarray) -> Table:
    figures = (Column(title, justify="right") for title in ("cycles", "speed-up", "energy uJ", "accuracy"))
    table = Table("simulated chip", "", *figures, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    slowest = None
    for summary, target, rounding in COMPARED:
        program = ew.compile(MODEL, target=target, rounding=rounding)
        accuracy = np.mean([program.run(image)[0].argmax() for image in images] == labels)
        profile = program.profile(images[0])
        slowest = slowest or profile.cycles
        costs = f"{profile.cycles:,}", f"{slowest / profile.cycles:.1f}x", f"{profile.energy_uj:.2f}"
        table.add_row(target, summary, *costs, f"{accuracy:.2%}")
    return table


if __name__ == "__main__":
    main()
