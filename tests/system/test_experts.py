"""Hand-written kernels: matched by their stated meaning, tested against it, and used only if they are quicker."""

import pytest

import edgewright as ew
from edgewright.describe import Extern, Sum, Unit, axis, cost, i8, i32, require, u16, wrap
from support.networks import compiled, convolutions, exact_profile

NETWORK = convolutions((1, 7, 6, 6), (10, 3, 1))
SOURCE = """
#include <stdint.h>
void products(const int8_t *x, const int8_t *w, int32_t *y, int32_t m, int32_t n, int32_t k) {
  for (int32_t row = 0; row < m; row++)
    for (int32_t column = 0; column < n; column++) {
      int32_t sum = 0;
      for (int32_t term = 0; term < k; term += 2)
        sum += x[row * k + term] * w[column * k + term] + x[row * k + term + 1] * w[column * k + term + 1];
      y[row * n + column] = sum;
    }
}
"""


def with_library(target, source=SOURCE, cycles_a_product=0):
    chip, library = ew.target(target), Unit("library", Extern(source))
    near = chip.near_memory

    @library.command(function="products")
    def products(x: near.addr(), w: near.addr(), y: near.addr(align=4), m: u16, n: u16, k: u16):
        require(k % 2 == 0, "it takes two terms at a time")
        row, column, term = axis(m), axis(n), axis(k)
        X, W = near.view(i8, x, (m, k)), near.view(i8, w, (n, k))
        near.view(i32, y, (m, n))[row, column] = wrap(i32, Sum(term, X[row, term] * W[column, term]))
        cost(cycles=1 + m * n * k * cycles_a_product)

    return chip.with_units(library)


@pytest.mark.parametrize("target", ["pulp", "rv32imc"])
@pytest.mark.slow
def test_a_kernel_that_claims_to_be_quicker_is_used_and_is_no_accelerator(target):
    profile = exact_profile(convolutions((1, 7, 6, 15), (20, 3, 1)), with_library(target))
    assert [row.unit for row in profile.layers] == ["library"] and profile.offloaded == 0


def test_a_slower_kernel_is_not_used():
    (row,) = compiled(NETWORK, with_library("pulp", cycles_a_product=6)).profile().layers
    assert row.unit == "core" and any(reason.startswith("library: about") for reason in row.refused)


@pytest.mark.parametrize("fault", [("term < k;", "term < k - 2;"), ("= sum;", "= sum, ((int8_t *)w)[0] = 1;")])
def test_a_kernel_that_differs_from_its_meaning_is_refused(fault):
    with pytest.raises(ew.EdgewrightError, match=r"products \(test_experts.py:\d+\) does not do what"):
        compiled(convolutions((1, 7, 6, 15), (20, 3, 1)), with_library("rv32imc", SOURCE.replace(*fault)))
