"""A script for an interpreter that has TensorFlow: it exports models into a folder, with TensorFlow's own results."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

layers, random, folder = keras.layers, np.random.default_rng(0), Path(sys.argv[1])


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def trained(shape, *stack, dtype="float32"):
    """Fresh biases and statistics are zeros and ones, which would hide mistakes."""
    model = keras.Sequential([keras.Input(shape[1:], batch_size=shape[0], dtype=dtype), *stack])
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(weight + random.uniform(-0.4, 0.4, weight.shape).astype(np.float32))
    return model


def frozen(model, x):
    concrete = tf.function(lambda x: model(x)).get_concrete_function(x)
    constant = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    return lambda x: constant(x)


def stateless(model, _):
    fixed = [[v.numpy() for v in group] for group in (model.trainable_variables, model.non_trainable_variables)]
    return lambda x: model.stateless_call(*fixed, x)[0]


def save(name, function, x, stage="stablehlo", reference=None):
    exported = tf.function(function, jit_compile=True).experimental_get_compiler_ir(tf.constant(x))(stage=stage)
    (folder / name).write_bytes(exported if isinstance(exported, bytes) else exported.encode())
    np.savez(folder / f"{name}.npz", x, *tf.nest.flatten((reference or function)(tf.constant(x))))


def save_model(name, model, x, freeze=stateless, stage="stablehlo"):
    save(name, freeze(model, x), x, stage, model)


keras.utils.set_random_seed(0)
image, frames = floats(1, 16, 16, 3), floats(1, 6, 4)
convolutional = trained(
    image.shape,
    *(layers.Conv2D(8, 3, padding="same"), layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()),
    *(layers.DepthwiseConv2D(3, activation="relu6"), layers.Conv2D(16, 1, activation="relu")),
    *(layers.AveragePooling2D(2), layers.GlobalAveragePooling2D(), layers.Dense(5, activation="softmax")),
)
recurrent = trained(frames.shape, layers.LSTM(8, return_sequences=True), layers.GRU(5), layers.Dense(3))
for name, model, x in ("convolutional", convolutional, image), ("recurrent", recurrent, frames):
    save_model(name, model, x)
    save_model(f"{name}_frozen", model, x, frozen, "stablehlo_serialized")
save_model("convolutional_hlo", convolutional, image, stage="hlo_serialized")
save("variables", lambda x: convolutional(x), image)
(folder / "convolutional.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(convolutional).convert())

decoder = trained(
    image.shape,
    *(layers.SeparableConv2D(6, 3, 2, activation="swish"), layers.GroupNormalization(2), layers.PReLU()),
    *(layers.Conv2DTranspose(4, 3, 2, activation="gelu"), layers.AveragePooling2D(3, 2, "same")),
    *(layers.UpSampling2D(interpolation="bilinear"), layers.UpSampling2D(), layers.Cropping2D(3), layers.Dropout(0.5)),
)
save_model("decoder", decoder, image)
text = trained(
    (2, 7),
    *(layers.Embedding(20, 6, mask_zero=True), layers.Bidirectional(layers.GRU(4, return_sequences=True))),
    *(layers.LayerNormalization(), layers.SimpleRNN(5), layers.Dense(3, activation="elu")),
    dtype="int32",
)
save_model("text", text, np.array([[3, 9, 19, 1, 0, 0, 0], [5, 4, 3, 2, 1, 7, 0]], np.int32))
attention = layers.MultiHeadAttention(2, 3)
tokens = keras.Input((6, 4), batch_size=1)
save_model("attention", keras.Model(tokens, attention(tokens, tokens, use_causal_mask=True)), frames)


def operators(x):
    at, positive = tf.cast(abs(x[0, :3]) * 2, tf.int32) % 4, abs(x) + 0.5
    return [
        *(tf.argmax(x, 1), tf.argmin(x, 0), tf.sort(x), tf.argsort(x, 0), *tf.math.top_k(x, 2), tf.round(x)),
        *(tf.cumsum(x, 1, exclusive=True), tf.cumsum(x, reverse=True), tf.math.cumprod(x, 1), tf.math.erf(x)),
        *(tf.gather(x, at), tf.gather(x, at, axis=1), tf.gather_nd(x, at[:2]), tf.one_hot(at, 5), tf.roll(x, 2, 1)),
        *(tf.tensor_scatter_nd_add(x, at[:, None], x[:3]), tf.math.unsorted_segment_max(x[:3], at, 4)),
        *(tf.math.lgamma(positive), tf.math.softplus(x), tf.asin(x / 9), tf.sinh(x), tf.math.atan(x), x // 0.3),
        *(tf.pad(x, [[1, 2], [2, 0]], "REFLECT"), tf.linalg.band_part(x, 1, 0), tf.einsum("ij,kj->ki", x, x)),
        *(abs(tf.signal.rfft(x)), tf.signal.irfft(tf.signal.rfft(x)), tf.nn.log_softmax(x), tf.nn.l2_normalize(x, 1)),
        tf.cond(x[0, 0] > 0, lambda: x + 1, lambda: x * 2),
        tf.switch_case(at[0], [lambda: x, lambda: -x, lambda: x * x]),
        tf.while_loop(lambda v: tf.reduce_max(abs(v)) > 0.1, lambda v: [v / 2], [x])[0],
        tf.linalg.cholesky(x @ tf.transpose(x) + tf.eye(4)),
        tf.quantization.fake_quant_with_min_max_args(x),
    ]


save("operators", operators, floats(4, 8))
save(
    "masked",
    lambda x: [tf.boolean_mask(x, x > 0), tf.reduce_sum(tf.boolean_mask(x, x < 0)), tf.where(x > 1)],
    floats(9),
)
