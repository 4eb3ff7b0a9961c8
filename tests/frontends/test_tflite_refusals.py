"""What the TFLite importer says of models that it cannot honour, and of damaged files."""

import struct
from collections import Counter

import numpy as np
import pytest

from edgewright.errors import InputError, ModelError
from edgewright.frontends.tflite.flatbuffer import Damaged, FlatBuffer
from support.tflite_checks import imported, single
from support.tflite_models import RELU6, Model, Tensor, constant

UNIT = {"stride_h": 1, "stride_w": 1}
IMAGE = [1, 4, 4, 2]


def int8(shape, scale=0.1, zero_point=0):
    return Tensor(shape, "int8", scale, zero_point)


def conv(weights=None, x=None, result=None, bias=None, **options):
    weights = weights or constant(np.ones((2, 1, 1, 2)), "int8", 0.1)
    return single("CONV_2D", [x or int8(IMAGE), weights, bias], result or int8(IMAGE), **UNIT | options)


def refusal(content):
    with pytest.raises(ModelError) as raised:
        imported(content)
    return str(raised.value)


REFUSALS = {
    "SKIP_GRAM ('skip_gram_0'): this operator is not supported": single("SKIP_GRAM", [Tensor([2])], Tensor([2])),
    "the custom operator 'Mystery' is not supported": single("Mystery", [Tensor([2])], Tensor([2])),
    "input ('t0'): string tensors are not supported": single("CAST", [Tensor([2], "string")], Tensor([2])),
    "CONV_2D ('conv_2d_0'): it takes float32, int8, uint8 or int16, not int32": conv(x=Tensor(IMAGE, "int32")),
    "the fused activation TANH is not supported": conv(fused_activation_function=4),
    "its stride is 0x1, and must be positive": conv(stride_h=0),
    "padding 7 is neither SAME nor VALID": conv(padding=7),
    "a sparse tensor's indices do not suit its shape": conv(
        Tensor([2, 1, 1, 2], "int8", 0.1, data=b"\1", sparse={"dim_metadata": [2]})
    ),
    "tensor 't0' has a first value": conv(x=Tensor(IMAGE, "int8", 0.1, data=b"\1" * 32, variable=True)),
    "its weights must have zero point 0": conv(constant(np.ones((2, 1, 1, 2)), "int8", 0.1, 3)),
    "weights must be quantised by output channel": conv(constant(np.ones((2, 1, 1, 2)), "int8", [1, 2], axis=3)),
    "its bias must be i32, not i64": conv(bias=constant([1, 2], "int64")),
    "its i8 tensors need scales": conv(result=Tensor(IMAGE, "int8")),
    "a quantisation scale is negative or not a number": conv(result=int8(IMAGE, np.nan)),
    "only constants can be quantised per channel": conv(x=Tensor(IMAGE, "int8", [0.1, 0.2], axis=3)),
    "it gives i8[1,4,4,2], but the file declares i8[1,3,4,2]": conv(result=int8([1, 3, 4, 2])),
    "has more than 268,435,456 elements": conv(x=int8([1, 2**30, 2**30, 2])),
    "shuffled weights are not supported": single(
        "FULLY_CONNECTED", [Tensor([1, 2]), Tensor([2, 2])], Tensor([1, 2]), weights_format=1
    ),
    "its new shape must be a constant": single("RESHAPE", [Tensor([4]), Tensor([2], "int32")], Tensor([2, 2])),
    "do not share 1 batch dimension": single("GATHER", [Tensor([2, 2]), constant([0, 1])], Tensor([2]), batch_dims=1),
    "a position lies outside 2 element(s)": single("GATHER", [Tensor([2]), constant([2])], Tensor([1])),
    "are quantised differently": single("CONCATENATION", [int8([2]), int8([2], 0.2)], int8([4])),
    "must have scale 1/256 and zero point -128": single("SOFTMAX", [int8([4])], int8([4]), beta=1.0),
    "must have scale 1/16 and zero point 127": single("LOG_SOFTMAX", [int8([4])], int8([4])),
    "empty tensors are not supported": single("SLICE", [Tensor([4]), constant([1]), constant([0])], Tensor([0])),
    "it would enlarge a constant": single("PAD", [constant([1]), constant([[0, 2**27]])], Tensor([2**27 + 1], "int32")),
    "tensor 't1' holds 3 bytes, but its shape is [2, 1, 1, 2]": conv(Tensor([2, 1, 1, 2], "int8", 0.1, data=b"abc")),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusal_names_the_file_and_the_reason(reason):
    message = refusal(REFUSALS[reason])
    assert message.startswith("model.tflite ") and reason in message


def test_all_refused_nodes_are_listed_and_no_others():
    model, x = Model(), Tensor([2, 3])
    y = model.add("CALL", [x], Tensor([2, 3]))
    y = model.add("RELU", [y], Tensor([2, 3]))
    y = model.add("CALL", [y], Tensor([2, 3]))
    y = model.add("ADD", [y, x], Tensor([2, 3]), fused_activation_function=5)
    count = model.add("HASHTABLE_SIZE", [constant([2])], Tensor([], "int32"))
    shape = model.add("PACK", [count], Tensor([1], "int32"), values_count=1)
    y = model.add("RESHAPE", [y, shape], Tensor([6]))
    model.add("DELEGATE", [y], Tensor([6]))
    assert refusal(model.to_bytes()).splitlines()[1:-1] == [
        "  CALL ('call_0', 'call_2'): this operator is not supported",
        "  ADD ('add_3'): the fused activation SIGN_BIT is not supported",
        "  HASHTABLE_SIZE ('hashtable_size_4'): this operator is not supported",
        "  DELEGATE ('delegate_7'): this operator is not supported",
    ]


def test_nodes_out_of_order_are_damage():
    model, early = Model(), Tensor([2], name="early")
    model.add("RELU", [early], Tensor([2]))
    model.add("RELU", [Tensor([2])], early)
    assert "damaged (tensor 'early' is read before anything writes it)" in refusal(model.to_bytes())


def test_a_list_cannot_be_unfolded_without_end():
    buffer = FlatBuffer(bytes(400))
    with pytest.raises(Damaged, match="its lists overlap"):
        [buffer.numbers(0, 100, "i") for _ in range(100)]


def small_network():
    model, weights = Model(), constant(np.arange(8).reshape(2, 2, 1, 2), "int8", [0.1, 0.2])
    x = model.add("QUANTIZE", [Tensor(IMAGE)], int8(IMAGE))
    y = model.add("CONV_2D", [x, weights, constant([1, 2])], int8(IMAGE), fused_activation_function=RELU6, **UNIT)
    y = model.add("ADD", [x, y], int8(IMAGE))
    y = model.add("PAD", [y, constant([[0, 0], [1, 0], [0, 1], [0, 0]])], int8([1, 5, 5, 2]))
    y = model.add("MAX_POOL_2D", [y], int8([1, 5, 5, 2]), filter_height=2, filter_width=2, **UNIT)
    y = model.add("MEAN", [y, constant([1, 2])], int8([1, 2]))
    model.add("SOFTMAX", [y], int8([1, 2], 1 / 256, -128), beta=1.0)
    return model


@pytest.mark.parametrize("data_outside", [False, True])
def test_a_file_cut_anywhere_is_refused(data_outside):
    content = small_network().to_bytes(data_outside=data_outside)
    for length in range(len(content)):
        message = refusal(content[:length])
        assert message.startswith("model.tflite is cut short or damaged (") and message.endswith("download it again")


@pytest.mark.parametrize("count", [600, pytest.param(30_000, marks=pytest.mark.slow)])
def test_a_mutated_file_imports_or_is_refused(count):
    original, rng, outcomes = small_network().to_bytes(), np.random.default_rng(0), Counter()
    words = [struct.pack("<i", n) for n in (0, 1, -1, 7, 2**15, 2**31 - 1, -(2**31))] + [struct.pack("<f", np.inf)]
    for _ in range(count):
        content, at = bytearray(original), int(rng.integers(len(original)))
        if rng.random() < 0.5:
            content[at] = rng.integers(256)
        else:
            content[at // 4 * 4 : at // 4 * 4 + 4] = words[rng.integers(len(words))]
        try:
            imported(bytes(content))
            outcomes["imported"] += 1
        except ModelError as problem:
            assert str(problem).startswith("model.tflite ")
            outcomes["refused"] += 1
        except InputError as problem:
            assert "has free dimensions" in str(problem)
    assert min(outcomes["imported"], outcomes["refused"]) > count / 10
