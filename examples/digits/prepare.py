"""Write a float classifier and labelled samples that it was not trained on, for trying quantize, prune and tune."""

from pathlib import Path

import numpy as np
import onnx
from demo import split_digits
from train import float_model, train

MODEL, SAMPLES = Path("build/float.onnx"), Path("build/samples.npz")


def main() -> None:
    images, held_out_images, labels, held_out_labels = split_digits()
    MODEL.parent.mkdir(exist_ok=True)
    onnx.save(float_model(train(images, labels)), MODEL)
    np.savez(SAMPLES, x=held_out_images, y=held_out_labels)
    print(f"Wrote {MODEL} and {SAMPLES}")


if __name__ == "__main__":
    main()
