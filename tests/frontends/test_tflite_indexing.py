"""Positions that come from data, sizes that follow from it, and tensors made from shapes."""

import numpy as np
import pytest

from edgewright.errors import ModelError
from edgewright.ir.interpret import interpret
from support.tflite_checks import LITERT, MICRO, assert_agrees, assert_compiled_agrees, imported, single
from support.tflite_models import Model, Tensor, constant

RNG = np.random.default_rng(0)


def real(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def whole(values, dtype=np.int32):
    return np.array(values, dtype)


def free(*shape, type="float32"):
    return Tensor([abs(n) for n in shape], type, signature=shape)


def int8(*shape):
    return Tensor(shape, "int8", 0.1, 3)


def case(operator, operands, *results, runtime=LITERT, **options):
    """An operand that is an array is an input, with those values."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    tensors = [
        x if isinstance(x, Tensor) else int8(*x.shape) if x.dtype == np.int8 else Tensor(x.shape, x.dtype.name)
        for x in operands
    ]
    return pytest.param(single(operator, tensors, *results, **options), runtime, arrays, id=operator)


BYTES = RNG.integers(-128, 128, (4, 3, 5), np.int8)
TIES = whole([[3, 1, 3, 7, 1, 7], [0, 0, 5, 0, 9, 5]])
UNCHECKED = {"validate_indices": False}
SEGMENTS = [real(5, 2), whole([2, 0, -1, 2, 0]), constant(4)]
CASES = [
    case("GATHER", [BYTES, whole([[2, 0], [1, 1]])], int8(4, 2, 2, 5), axis=1, runtime=MICRO),
    case("GATHER", [real(2, 3, 4, 2), whole([[3, 0, 1], [2, 2, 0]])], Tensor([2, 3, 3, 2]), axis=2, batch_dims=1),
    case("GATHER", [real(2, 4), whole([[3], [1]], np.int64)], Tensor([2, 1]), axis=1, batch_dims=-1),
    case("GATHER_ND", [BYTES, whole([[3, 2], [0, 1]])], int8(2, 5), runtime=MICRO),
    case("EMBEDDING_LOOKUP", [whole([3, 0]), real(4, 3)], Tensor([2, 3]), runtime=MICRO),
    case("EMBEDDING_LOOKUP", [whole([3, 0]), constant(BYTES, scale=0.1)], Tensor([2, 3, 5]), runtime=MICRO),
    case("EMBEDDING_LOOKUP", [whole([3, 0]), constant(BYTES[:, 0], scale=[1, 2, 3, 4])], Tensor([2, 5])),
    case("EMBEDDING_LOOKUP", [whole([1]), constant(BYTES, scale=0.1, zero_point=3)], int8(1, 3, 5), runtime=MICRO),
    case("DYNAMIC_UPDATE_SLICE", [BYTES, BYTES[:2, :, 1:3].copy(), whole([9, 1, -4])], int8(4, 3, 5), runtime=MICRO),
    case("DYNAMIC_UPDATE_SLICE", [real(2, 3), real(2, 3), whole([1, 1])], Tensor([2, 3]), runtime=MICRO),
    case("SCATTER_ND", [whole([[1], [3], [1]]), real(3, 2), constant([4, 2])], Tensor([4, 2])),
    case("SPARSE_TO_DENSE", [TIES[:, :2].copy(), constant([4, 2]), real(2), real()], Tensor([4, 2]), **UNCHECKED),
    case("SPARSE_TO_DENSE", [whole([0, 3]), constant([5]), whole(7), whole(-1)], Tensor([5], "int32"), **UNCHECKED),
    case("SEGMENT_SUM", [real(4, 2), constant([0, 0, 1, 2])], Tensor([3, 2])),
    *(case(f"UNSORTED_SEGMENT_{kind}", SEGMENTS, Tensor([4, 2])) for kind in ("SUM", "PROD", "MAX", "MIN")),
    case("ONE_HOT", [whole([[0, -1], [2, 5]]), constant(3), real(), real()], Tensor([2, 3, 2]), axis=1),
    case("REVERSE_SEQUENCE", [real(4, 2, 3), whole([4, 0, 2])], Tensor([4, 2, 3]), seq_dim=0, batch_dim=2),
    case("REVERSE_V2", [BYTES, constant([1, -1])], int8(4, 3, 5), runtime=MICRO),
    case("MATRIX_DIAG", [real(2, 3)], Tensor([2, 3, 3])),
    case("MATRIX_SET_DIAG", [real(2, 4, 3), real(2, 3)], Tensor([2, 4, 3])),
    case("MATRIX_SET_DIAG", [real(2, 3), real(2)], Tensor([2, 3])),
    case("TOPK_V2", [TIES, constant(4)], Tensor([2, 4], "int32"), Tensor([2, 4], "int32")),
    case("TOPK_V2", [BYTES, constant(2)], int8(4, 3, 2), Tensor([4, 3, 2], "int32")),
    case("UNIQUE", [TIES.ravel()], free(-1, type="int32"), Tensor([12], "int32"), idx_out_type=2),
    case("WHERE", [TIES > 2], free(-1, 2, type="int64")),
    case("BUCKETIZE", [TIES], Tensor([2, 6], "int32"), boundaries=np.float32([1, 3, 3, 6.5])),
    case("BROADCAST_TO", [BYTES[:, :1].copy(), constant([2, 4, 3, 5])], int8(2, 4, 3, 5), runtime=MICRO),
    case("BROADCAST_ARGS", [constant([3, 1]), constant([2, 1, 4])], Tensor([3], "int32"), runtime=MICRO),
    case("FILL", [constant([2, 3]), real()], Tensor([2, 3]), runtime=MICRO),
    case("ZEROS_LIKE", [BYTES], int8(4, 3, 5), runtime=MICRO),
    case("TILE", [BYTES, constant([1, 2, 3])], int8(4, 6, 15)),
    case("RANK", [BYTES], Tensor([], "int32")),
    case("RANGE", [constant(7), constant(-1), constant(-3)], Tensor([3], "int32")),
    case("RANGE", [constant(x, "float32") for x in (0.5, 1.45, 0.1)], Tensor([10])),
    case("PADV2", [real(2, 3), constant([[1, 0], [0, 2]]), real()], Tensor([3, 5]), runtime=MICRO),
    case("SLICE", [BYTES, whole([2, 0, 1]), constant([2, 3, 1])], int8(2, 3, 1), runtime=MICRO),
    case("STRIDED_SLICE", [BYTES, whole([-2]), whole([-1]), constant([1])], int8(3, 5), shrink_axis_mask=1),
]  # fmt: skip


@pytest.mark.parametrize(("content", "runtime", "inputs"), CASES)
def test_operator(content, runtime, inputs):
    assert_agrees(content, runtime, inputs)


@pytest.mark.slow
@pytest.mark.parametrize(("content", "runtime", "inputs"), CASES)
def test_operator_compiled(content, runtime, inputs, tmp_path):
    assert_compiled_agrees(content, runtime, tmp_path, [inputs])


def test_stray_positions_stay_inside():
    content = single("GATHER_ND", [Tensor([2, 2]), Tensor([2, 2], "int32")], Tensor([2]))
    assert interpret(imported(content), np.float32([[1, 2], [3, 4]]), whole([[99, 0], [-99, 9]]))[0].tolist() == [3, 2]


def test_a_window_from_a_computed_start():
    model, start = Model(), Tensor([1], "int32")
    end = model.add("ADD", [start, constant([3])], Tensor([1], "int32"))
    model.add("STRIDED_SLICE", [Tensor([8, 2]), start, end, constant([1])], free(-1, 2), begin_mask=0)
    for first in (0, 5, -4):
        assert_agrees(model.to_bytes(), LITERT, [whole([first]), real(8, 2)])


def test_empty_slices_may_be_joined():
    model, x = Model(), Tensor([2, 3])
    nothing = model.add("SLICE", [x, constant([2, 0]), constant([-1, -1])], Tensor([0, 3]))
    model.add("CONCATENATION", [nothing, x, nothing], Tensor([2, 3]), axis=0)
    assert_agrees(model.to_bytes(), LITERT)


def masked():
    """The positive rows, as `tf.boolean_mask` finds them, and some things that are computed from their number."""
    model, x = Model(), Tensor([20])
    found = model.add("GREATER", [x, constant(0, "float32")], Tensor([20], "bool"))
    found = model.add("WHERE", [found], free(-1, 1, type="int64"))
    found = model.add("RESHAPE", [found, constant([-1])], free(-1, type="int64"))
    kept = model.add("GATHER", [x, found], free(-1))
    shape = model.add("SHAPE", [kept], Tensor([1], "int32"), out_type=2)
    size = model.add("RESHAPE", [shape, Tensor([0], "int32")], Tensor([], "int32"))
    zero, one = constant([0]), constant([1])
    outputs = [
        model.add("CONCATENATION", [kept, x], free(-1), axis=0),
        model.add("SUM", [kept, zero], Tensor([]), keep_dims=False),
        model.add("FILL", [shape, constant(2, "float32")], free(-1)),
        model.add("ZEROS_LIKE", [kept], free(-1)),
        model.add("RANGE", [constant(0), size, constant(1)], free(-1, type="int32")),
        model.add("SLICE", [x, zero, shape], free(-1)),
        model.add("STRIDED_SLICE", [x, constant([2]), shape, one], free(-1), begin_mask=0),
        model.add("STRIDED_SLICE", [kept, zero, constant([3]), one], free(-1), begin_mask=0),
        model.add("TOPK_V2", [x, size], free(-1), free(-1, type="int32")),
    ]
    return model, outputs, kept


def test_sizes_that_follow_from_data():
    model, outputs, _ = masked()
    for shift in (-1, 0, 9):
        assert_agrees(model.to_bytes(outputs), LITERT, [np.float32(np.linspace(-2, 1.3, 20)[::-1] + shift)])


@pytest.mark.parametrize(
    ("operator", "operands", "options"),
    [("STRIDED_SLICE", ([-1], [0], [1]), {"shrink_axis_mask": 1}), ("REVERSE_V2", ([0],), {})],
)
def test_a_varying_axis_has_no_fixed_end(operator, operands, options):
    model, _, kept = masked()
    model.add(operator, [kept, *map(constant, operands)], Tensor([]), **options)
    with pytest.raises(ModelError, match=f"{operator} .*(varies|depends on data)"):
        imported(model.to_bytes())


@pytest.mark.parametrize(("rows", "lengths"), [(1, [1, 16]), (3, [4, 8])])
def test_fourier_transform_and_its_parts(rows, lengths):
    model, bins = Model(), [2, lengths[0], lengths[1] // 2 + 1]
    z = model.add("RFFT2D", [Tensor([2, rows, 12]), constant(lengths)], Tensor(bins, "complex64"))
    z = model.add("RESHAPE", [z, constant(flat := [2 * bins[1], bins[2]])], Tensor(flat, "complex64"))
    assert_agrees(model.to_bytes([model.add(n, [z], Tensor(flat)) for n in ("COMPLEX_ABS", "REAL", "IMAG")]), LITERT)


@pytest.mark.parametrize(
    ("count", "sparse"),
    [
        (3, {"traversal_order": [0, 1], "dim_metadata": [4, ([0, 2, 2, 2, 3], [0, 5, 1])]}),
        (12, {"traversal_order": [0, 1, 2, 3], "block_map": [0, 1], "dim_metadata": [2, ([0, 1, 3], [1, 0, 2]), 2, 2]}),
    ],
)
def test_sparse_weights(count, sparse):
    model, stored = Model(), Tensor([4, 6], data=real(count).tobytes(), sparse=sparse)
    model.add("FULLY_CONNECTED", [Tensor([1, 6]), model.add("DENSIFY", [stored], Tensor([4, 6])), None], Tensor([1, 4]))
    assert_agrees(model.to_bytes(), LITERT)
