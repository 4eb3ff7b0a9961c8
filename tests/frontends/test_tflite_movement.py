"""Operators that only move values, against the runtimes."""

import numpy as np
import pytest

from edgewright.ir.interpret import interpret
from support.tflite_checks import LITERT, MICRO, assert_agrees, assert_same, imported, single
from support.tflite_models import Tensor, constant, random_inputs

TYPES = pytest.mark.parametrize("type", ["int8", "float32"])


def flow(shape, type):
    return Tensor(shape, type, 0.1, -7) if type == "int8" else Tensor(shape)


# The operator, its input's shape, its constant operands, its results' shapes, and its options.
CASES = [
    ("RESHAPE", [2, 3, 4], [[4, -1]], [[4, 6]], {}),
    ("RESHAPE", [2, 3, 4], [], [[6, 4]], {"new_shape": np.array([-1, 4], np.int32)}),
    ("RESHAPE", [2, 3, 4], [], [[24]], {}),
    ("RESHAPE", [1, 1], [[]], [[]], {}),
    ("SQUEEZE", [1, 3, 1, 4], [], [[1, 3, 4]], {"squeeze_dims": np.array([-2], np.int32)}),
    ("SQUEEZE", [1, 3, 1, 4], [], [[3, 4]], {"squeeze_dims": np.array([], np.int32)}),
    ("EXPAND_DIMS", [3, 4], [[-1]], [[3, 4, 1]], {}),
    ("TRANSPOSE", [2, 3, 4, 5], [[3, 0, 2, 1]], [[5, 2, 4, 3]], {}),
    ("UNPACK", [2, 3, 4], [], [[2, 4]] * 3, {"num": 3, "axis": -2}),
    ("SPLIT_V", [2, 7], [[2, -1, 1], [1]], [[2, 2], [2, 4], [2, 1]], {"num_splits": 3}),
    ("PAD", [1, 3, 4, 2], [[[0, 1], [2, 0], [1, 1], [0, 3]]], [[2, 5, 6, 5]], {}),
    ("PAD", [3, 4], [[[0, 0], [0, 0]]], [[3, 4]], {}),
    ("MIRROR_PAD", [3, 4], [[[2, 1], [0, 3]]], [[6, 7]], {"mode": 0}),
    ("MIRROR_PAD", [3, 4], [[[3, 1], [0, 4]]], [[7, 8]], {"mode": 1}),
    ("SLICE", [3, 4, 5], [[1, 0, 2], [2, -1, 1]], [[2, 4, 1]], {}),
    ("GATHER", [3, 5, 2], [[[4, 0], [1, 1]]], [[3, 2, 2, 2]], {"axis": 1}),
    ("GATHER", [3, 5], [2], [[3]], {"axis": -1}),
    ("SPACE_TO_BATCH_ND", [2, 5, 7, 3], [[2, 3], [[1, 0], [0, 2]]], [[12, 3, 3, 3]], {}),
    ("SPACE_TO_BATCH_ND", [2, 5, 3], [[4], [[1, 2]]], [[8, 2, 3]], {}),
    ("BATCH_TO_SPACE_ND", [12, 3, 3, 2], [[2, 3], [[1, 0], [0, 2]]], [[2, 5, 7, 2]], {}),
    ("BATCH_TO_SPACE_ND", [8, 2, 3], [[4], [[1, 2]]], [[2, 5, 3]], {}),
    ("DEPTH_TO_SPACE", [2, 3, 2, 12], [], [[2, 6, 4, 3]], {"block_size": 2}),
    ("SPACE_TO_DEPTH", [2, 6, 9, 2], [], [[2, 2, 3, 18]], {"block_size": 3}),
]


@TYPES
@pytest.mark.parametrize(("operator", "shape", "constants", "results", "options"), CASES, ids=[c[0] for c in CASES])
def test_movement(type, operator, shape, constants, results, options):
    operands = [flow(shape, type), *map(constant, constants)]
    assert_agrees(single(operator, operands, *(flow(result, type) for result in results), **options))


@TYPES
def test_joining_and_splitting(type):
    def parts(*shapes):
        return [flow(shape, type) for shape in shapes]

    assert_agrees(single("CONCATENATION", parts([2, 1, 3], [2, 4, 3], [2, 2, 3]), *parts([2, 7, 3]), axis=-2))
    assert_agrees(single("PACK", parts([2, 3], [2, 3]), *parts([2, 3, 2]), values_count=2, axis=-1))
    assert_agrees(single("SPLIT", [constant(1), *parts([2, 6])], *parts([2, 2], [2, 2], [2, 2]), num_splits=3))


@TYPES
def test_pad_with_a_value(type):
    fill = constant([-100], type, 0.1, -7) if type == "int8" else constant([-2.5], type)
    assert_agrees(single("PADV2", [flow([3, 2], type), constant([[1, 0], [2, 1]]), fill], flow([4, 5], type)))


def test_gather_at_positions_known_only_at_run_time():
    content = single("GATHER", [constant(np.arange(12).reshape(4, 3), "float32"), Tensor([2], "int32")], Tensor([2, 3]))
    assert_agrees(content, MICRO, [np.array([3, 1], np.int32)])


def test_stored_values_move_unchanged_between_scales():
    assert_agrees(single("TRANSPOSE", [flow([3, 2], "int8"), constant([1, 0])], Tensor([2, 3], "int8", 0.3, 5)))


@pytest.mark.parametrize(
    ("index", "begin", "end", "strides", "masks", "runtime"),
    [
        (np.s_[1:3, 0:5:2, -4:-1], [1, 0, -4], [3, 5, -1], [1, 2, 1], {}, MICRO),
        (np.s_[::-1, 3::-2, :2], [0, 3, 9], [0, 0, 2], [-1, -2, 1], {"begin_mask": 5, "end_mask": 3}, MICRO),
        (np.s_[-1, 2, 1:99], [-1, 2, 1], [0, 3, 99], [1, 1, 1], {"shrink_axis_mask": 3}, MICRO),
        (np.s_[9:-9:-1, -9:9, 1:2], [9, -9, 1], [-9, 9, 2], [-1, 1, 50], {}, MICRO),
        (np.s_[1:3], [1], [3], [1], {}, LITERT),
        (np.s_[..., 2:4], [0, 2], [0, 4], [1, 1], {"ellipsis_mask": 1}, LITERT),
        (np.s_[1:, None, ..., 3], [1, 0, 0, 3], [0, 0, 0, 4], [1] * 4,
         {"end_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "shrink_axis_mask": 8}, LITERT),
        (np.s_[1:3, 2:5, 0:4], [1, 2, 0], [2, 3, 4], [1, 1, 1], {"offset": True}, LITERT),
    ],
)  # fmt: skip
def test_strided_slice(index, begin, end, strides, masks, runtime):
    operands = [Tensor([4, 5, 6]), *map(constant, (begin, end, strides))]
    content = single("STRIDED_SLICE", operands, Tensor(np.zeros((4, 5, 6))[index].shape), **masks)
    [x] = random_inputs(content, 0)
    assert_same(interpret(imported(content), x)[0], x[index])
    assert_agrees(content, runtime)
