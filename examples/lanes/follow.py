"""Tune a lane follower for its driving, and for comparison for its network's own accuracy. It takes ten minutes.

Each may get 5% worse: the vehicle's RMS offset in one case, and the network's RMS error in the other.
"""

from pathlib import Path

import numpy as np
from network import trained
from road import Eye, snapshots, wandering

import edgewright as ew

CHIP, WORSE = "cv32e40p", 0.05
TUNING_ROADS, UNSEEN_ROADS = range(8), range(100, 120)
TUNING_FRAMES, UNSEEN_FRAMES = range(1000, 3000), range(5000, 6000)
OUTPUT = Path("build/lanes")


def driving(network) -> float:
    """The whole application, around the network. Higher is better."""
    return -wandering(lambda frame: network.run(frame)[0], TUNING_ROADS)


def accuracy(outputs: np.ndarray, truths: np.ndarray) -> float:
    return -float(np.sqrt(np.mean((outputs - truths) ** 2)))


def eye_of(model: object, point: int | None = None) -> Eye:
    """By its generated code, whose inputs and outputs may be integers."""
    program = ew.compile(model, levels=point)
    (pixels,), (lane,) = program.inputs, program.outputs
    if pixels.scale is None:
        return lambda frame: program.run(frame)[0]

    def eye(frame: np.ndarray) -> np.ndarray:
        stored = np.clip(np.rint(frame / pixels.scale) + pixels.zero_point, -128, 127).astype(pixels.dtype)
        return (program.run(stored)[0].astype(np.float32) - lane.zero_point) * lane.scale

    return eye


def error(eye: Eye, roads: range) -> float:
    frames, truths = snapshots(roads)
    return -accuracy(np.concatenate([eye(frame[None]) for frame in frames]), truths)


def versions() -> dict[str, object]:
    model, (frames, truths) = trained(), snapshots(TUNING_FRAMES)
    options = {"target": CHIP, "integer_io": True, "precision": "int8", "finetune": 1000, "augment": False}
    offset, own_error = wandering(eye_of(model), TUNING_ROADS), error(eye_of(model), TUNING_FRAMES)
    return {
        "floats": model,
        "plain int8": ew.quantize(model, frames, integer_io=True),
        "for accuracy": ew.tune(model, frames, labels=truths, metric=accuracy, max_loss=WORSE * own_error, **options),
        "for driving": ew.tune(model, frames, application=driving, max_loss=WORSE * offset, **options),
    }


def figures(model: object, point: int | None = None) -> tuple[int, float, float]:
    """Simulated cycles, and on roads that tuning never saw, the network's error and the vehicle's offset."""
    eye = eye_of(model, point)
    return (
        ew.compile(model, CHIP, levels=point).profile().cycles,
        error(eye, UNSEEN_FRAMES),
        wandering(eye, UNSEEN_ROADS),
    )


def main() -> None:
    models = versions()
    print(tuned := models["for driving"], end="\n\n")
    print(f"{'':14}{'cycles':>12}{'RMS error':>12}{'RMS offset':>14}")
    for name, model in models.items():
        cycles, own_error, offset = figures(model)
        print(f"{name:14}{cycles:12,}{own_error:12.3f}{offset:11.1f} cm")
    tuned.plot(OUTPUT / "frontier.svg")
    ew.compile(tuned, CHIP).save(OUTPUT)
    print(f"\nThe C library and a plot of the frontier are in {OUTPUT}.")


if __name__ == "__main__":
    main()
