"""Keras models, through the very lines that the message for their files prints, against Keras."""

import textwrap

import numpy as np
import pytest

import edgewright as ew
from support.compiled import assert_same

pytestmark = pytest.mark.slow


def convolutional(layers):
    return (12, 12, 3), layers.Conv2D(8, 3, 2, activation="swish"), layers.GlobalAveragePooling2D(), layers.Dense(4)


def recurrent(layers):
    return (6, 5), layers.Bidirectional(layers.GRU(7, return_sequences=True)), layers.LSTM(4)


@pytest.mark.parametrize("file", ["model.keras", "model.h5", "saved_model"])
@pytest.mark.parametrize("network", [convolutional, recurrent])
def test_the_printed_lines_give_a_model_that_agrees(network, file, tmp_path, monkeypatch):
    keras = pytest.importorskip("tensorflow").keras
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    shape, *layers = network(keras.layers)
    model, x = keras.Sequential([keras.Input(shape), *layers]), np.random.default_rng(0).random((1, *shape), "f4")
    (model.save if "." in file else model.export)(file)
    with pytest.raises(ew.EdgewrightError) as raised:
        ew.compile(file)
    exec(textwrap.dedent(str(raised.value).partition("\n")[2]), {})
    assert_same(*ew.compile("model.tflite").run(x), np.asarray(model(x)))
