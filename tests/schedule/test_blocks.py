import numpy as np
import pytest

from edgewright.ir.elements import i8, i64
from edgewright.ir.kernel import compute
from edgewright.ir.scalar import axis, reduce
from edgewright.ir.tensors import Tensor
from support.compiled import module_of, program_of


@pytest.mark.parametrize("target", ["host", "cv32e40p"])
def test_a_bias_too_wide_for_a_dot_products_accumulator_is_added_after_it(target):
    rng = np.random.default_rng(0)
    values, weights, bias = (
        rng.integers(-128, 128, 32),
        rng.integers(-127, 128, (16, 32)),
        rng.integers(1 << 40, size=16),
    )
    x, out, k = Tensor("in0", (32,), i8), Tensor("out", (16,), i64), axis("k", 32)
    w, b = Tensor.holding("weights", weights), Tensor.holding("bias", bias)
    program = program_of(module_of([compute(out, lambda n: reduce("sum", [k], x[k] * w[n, k]) + b[n])], out, x), target)
    np.testing.assert_array_equal(program.run(values.astype(np.int8))[0], weights @ values + bias)
