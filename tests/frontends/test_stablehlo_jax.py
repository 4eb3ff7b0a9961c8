"""Functions of jax.numpy and lax, beside JAX itself."""

import numpy as np
import pytest

from support.compiled import program_of
from support.stablehlo_checks import (
    assert_agrees_with_jax,
    assert_all_close,
    floats,
    graph_of,
    integers,
    jax,
    jax_results,
    text_of,
)

jnp, lax, nn, special = jax.numpy, jax.lax, jax.nn, jax.scipy.special

X, Y, CUBE, IMAGE = floats(3, 5), floats(3, 5, seed=1), floats(2, 3, 4), floats(2, 7, 6, 4)
N, M = integers(-100, 100, 3, 5), integers(1, 9, 3, 5, seed=1) * np.array([1, -1, 1, -1, 1], np.int32)
ODD = np.array([0.0, -0.0, 1.5, -2.5, 0.5, np.inf, -np.inf, np.nan, 3e9, -3e9, 300.7, 1.5], np.float32)
TIES = integers(0, 3, 4, 9).astype(np.float32)
STRAY = np.array([2, -1, 7, -9, 0, 2], np.int32)
NHWC = ("NHWC", "HWIO", "NHWC")


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def conv(x, w, strides=(1, 1), padding="SAME", numbers=NHWC, **options):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=numbers, **options)


def window(x, initial, function, sizes, strides=None, padding="VALID", **options):
    return lax.reduce_window(x, initial, function, sizes, strides or (1,) * x.ndim, padding, **options)


def parts(*values):
    return [part for z in values for part in (z.real, z.imag)]


def complex_functions(x, y):
    z, w = lax.complex(x, y), lax.complex(y, x * x) + 1j
    mixed = [z * w, z / w, jnp.exp(z), jnp.log(z), jnp.sqrt(z), jnp.sign(z), z.conj(), z @ w.T, z.sum(0), z[::-1, 1:]]
    chosen = [jnp.where(x > 0, z, w), z * np.array([1, 2j, 3, 4 - 1j, 5], np.complex64), x.astype(np.complex64)]
    curves = each(jnp.sin, jnp.cos, jnp.tan, jnp.tanh, jnp.expm1, jnp.log1p, lax.rsqrt, jnp.sinh, lambda v: v**w)(z)
    return parts(*mixed, *chosen, *curves), jnp.abs(z), jnp.angle(z), z == w, z != z


CASES = {
    "unary": (each(jnp.abs, jnp.ceil, jnp.floor, jnp.cos, jnp.sin, jnp.tan, jnp.exp, jnp.expm1, jnp.tanh, jnp.cbrt,
        jnp.sign, jnp.negative, jnp.square, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.exp2), X),
    "positive": (lambda x: each(jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, jnp.arccosh, jnp.log10, special.gammaln,
        special.digamma, special.i0e, special.i1e)(abs(x) + 1), X),
    "within one": (lambda x: each(jnp.arcsin, jnp.arccos, jnp.arctanh, special.erf, special.erfc,
        special.erfinv)(x / 4), X),
    "binary": (each(jnp.add, jnp.subtract, jnp.divide, jnp.maximum, jnp.minimum, jnp.arctan2, jnp.fmod, jnp.mod,
        jnp.hypot, jnp.logaddexp, jnp.nextafter, jnp.copysign, lambda x, y: abs(x) ** y), X, Y),
    "edge values": (each(jnp.round, lax.round, jnp.isfinite, jnp.isnan, jnp.isinf, jnp.signbit, jnp.nan_to_num, nn.relu,
        lambda x: jnp.clip(x, -1, 1), lambda x: x[ODD == ODD].astype(np.uint8),
        lambda x: x[ODD == ODD].astype(np.int16), lambda x: x[:5].astype(np.int32),
        lambda x: x[np.isfinite(ODD)].astype(np.uint32), lambda x: x.astype(bool)), ODD),
    "activations": (each(nn.sigmoid, nn.softplus, nn.silu, nn.elu, nn.gelu, lambda x: nn.gelu(x, False), nn.leaky_relu,
        nn.hard_swish, nn.relu6, nn.softmax, nn.log_softmax, lambda x: nn.softmax(x, 0),
        lambda x: nn.softmax(x, (0, 1)), nn.standardize), X),
    "integers": (each(jnp.add, jnp.multiply, lax.div, lax.rem, jnp.floor_divide, jnp.mod, jnp.bitwise_xor, jnp.maximum,
        jnp.less, lambda a, b: a ** 3, lambda a, b: a ** (abs(b) % 4)), N, M),
    "bits": (lambda n: [f(n.astype(t)) for t in (np.int32, np.uint8, np.uint32,
        np.int16) for f in (lax.population_count, lax.clz, jnp.invert, lambda x: x << 3,
        lambda x: lax.shift_right_arithmetic(x, x % 5), lambda x: lax.shift_right_logical(x, x % 40))], N),
    "bitcasts": (lambda x, n: [lax.bitcast_convert_type(x, np.int32), lax.bitcast_convert_type(n, np.uint8),
        lax.bitcast_convert_type(n[:, :4].astype(np.int8), np.int32),
        lax.bitcast_convert_type(x.astype(jnp.bfloat16), np.uint16),
        lax.bitcast_convert_type(lax.bitcast_convert_type(x.astype(np.float16), np.int16) + 1, np.float16)], X, N),
    "precision": (lambda x: [lax.reduce_precision(x * 10.0**n, *bits) for n in (-5, 0, 5) for bits in ((5, 10), (8, 7),
        (4, 3))], X),
    "narrow weights": (lambda x: [x @ jnp.asarray(floats(5, n), t).astype(np.float32) for n in (2,
        30) for t in (jnp.bfloat16, np.float16, jnp.float8_e4m3fn)], X),
    "booleans": (lambda x: [(x > 0) & (floats(30, 5) > 0)[:, None], (x > 0) ^ (x < 1), ~(x > 0), (x > 0).any(0),
        (x > 0).all(1), (x > 0).sum()], X),
    "broadcasts": (lambda x, c: [x[:, None] * x[None],
        jnp.broadcast_to(x[0], (2, 3, 5)).transpose(2, 0, 1)[1:4, :, ::2].reshape(3, 1, 4),
        lax.broadcast_in_dim(c, (2, 5, 3, 4), (0, 2, 3))[::-1] + 1, jnp.tile(x, (2, 2)), jnp.repeat(x, 2, 1),
        jnp.ones((2, 3))], X, CUBE),
    "movement": (each(jnp.flip, jnp.transpose, jnp.tril, lambda x: jnp.roll(x, 2, 1), lambda x: jnp.stack([x, -x], 1),
        lambda x: x[::-1, 1::2], lambda x: jnp.diagonal(x, 1, 1, 2), lambda x: jnp.concatenate([x[:0], x])), CUBE),
    "pads": (lambda x: [lax.pad(x, 2.0, [(1, -1, 2), (-2, 3, 1)]), lax.pad(x, x[0, 0], [(0, 1, 1), (2, 0, 0)]),
        *(jnp.pad(x, 2, mode) for mode in ("reflect", "edge", "wrap"))], X),
    "reductions": (each(jnp.sum, jnp.max, lambda x: x.min(1), lambda x: x.prod((0, 2)), lambda x: x.mean(-1),
        lambda x: x.var(1), lambda x: special.logsumexp(x, 2), lambda x: lax.reduce(x, 0.5, lax.max, (1,)),
        jnp.linalg.norm), CUBE),
    "other bodies": (lambda x, n: [lax.reduce(n, 0, lax.bitwise_xor, (1,)),
        lax.reduce(x, 0.0, lambda a, b: a + b + a * b, (0, 1)),
        lax.reduce((x, n), (0.0, 1), lambda a, b: (a[0] + b[0], a[1] * b[1]), (0,))], X, N),
    "positions": (each(jnp.argmax, lambda x: x.argmax(0), lambda x: x.argmin(1), lambda x: x.astype(np.int8).argmax(1),
        lambda x: (x > 1).argmax(1)), TIES),
    "running": (each(lambda x: x.cumsum(1), lambda x: x.cumprod(2), lambda x: lax.cummax(x, 0),
        lambda x: lax.cummin(x, 2, reverse=True), lambda x: lax.cumlogsumexp(x, 1), lambda x: (x > 0).cumsum(2)), CUBE),
    "pools": (lambda x: [window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1)) / 4, window(x, 0.0, lax.add, (1, 1, 3, 2), None, "SAME"),
        window(x, np.inf, lax.min, (2, 1, 1, 3)), window(x, 0.0, lax.add, (2, 2, 2, 2)),
        window(x, 1.0, lax.mul, (1, 2, 1, 1)), window(x[0, 0, 0], 0.0, lax.max, (2,), None, [(1, 1)]),
        window((x * 9).astype(np.int32), 0, lax.add, (1, 2, 3, 1))], IMAGE),
    "odd windows": (lambda x: [window(x, -np.inf, lax.max, (2, 2), (1, 2), [(1, -1), (0, 2)], base_dilation=(2, 1),
        window_dilation=(1, 2)), window(x, 0.0, lambda a, b: jnp.maximum(abs(a), abs(b)), (2, 3), None, "SAME"),
        window(jnp.pad(x, 1), 0.0, lax.add, (3, 3))], X),
    "pool gradients": (jax.grad(lambda x: (window(x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1),
        "SAME") ** 2).sum() + window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1)).var()), np.round(IMAGE)),
    "products": (lambda x, c: [x @ x.T, x[0] @ x[1], c @ floats(4, 6), jnp.einsum("bij,bkj->bki", c, c),
        jnp.einsum("bij,ik->kjb", c, x), jnp.outer(x[0], x[1]), jnp.einsum("bij,kj->bik", c, floats(6, 4)),
        jnp.tensordot(c, c, ((0, 2), (0, 2)))], X, CUBE),
    "integer products": (lambda n: [n @ n.T * 70000 @ n,
        lax.dot(n.astype(np.int8), M.T.astype(np.int8), preferred_element_type=np.int32),
        n.astype(np.int8) @ n.T.astype(np.int8),
        conv(n.astype(np.int8)[None, ..., None], integers(-99, 99, 2, 2, 1, 3, dtype=np.int8),
        preferred_element_type=np.int32)], N),
    "convolutions": (lambda x: [conv(x, floats(3, 2, 4, 5), (2, 1)),
        conv(x, floats(3, 3, 1, 8), feature_group_count=4, rhs_dilation=(2, 1)),
        conv(x, floats(2, 2, 4, 6), batch_group_count=2), conv(x, floats(3, 7, 2, 2), numbers=("NCHW", "OIHW", "CHNW")),
        conv(x, floats(2, 2, 4, 3), padding=[(-1, 2), (3, -2)]),
        conv(x[0], floats(3, 4, 2), (2,), numbers=("NWC", "WIO", "NWC")),
        conv(x[None], floats(2, 2, 2, 4, 3), (1, 2, 1), numbers=("NDHWC", "DHWIO", "NDHWC")),
        conv(x, x[:, :3, :4], (1, 1), "VALID")], IMAGE),
    "transposed convolutions": (lambda x: [lax.conv_transpose(x, floats(3, 3, 4, 2), (2, 2), "SAME"),
        lax.conv_transpose(x, floats(2, 4, 2, 4), (3, 1), "VALID", transpose_kernel=True),
        conv(x, floats(3, 2, 2, 4), (2, 3), [(-1, 4), (0, 0)], lhs_dilation=(3, 2), rhs_dilation=(2, 1),
        feature_group_count=2)], IMAGE),
    "resizes": (lambda x: [jax.image.resize(x, (2, 14, 9, 4), method) for method in ("nearest", "linear", "cubic")],
        IMAGE),
    "gathers": (lambda x, i: [x[i], x[:, i], x[i, i], jnp.take(x, i, 1, mode="fill", fill_value=7),
        jnp.take_along_axis(x, i.reshape(3, 2), 1, mode="clip"),
        jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (2,)))(x, i[:3]), x[np.array([2, 0, 2])],
        nn.one_hot(i, 4)], X, STRAY),
    "scatters": (lambda x, i: [x.at[i].add(1.0), x.at[:, i].max(0.3), x.at[i, i].mul(2.0), x.at[i[:3]].set(x * 2),
        x.at[i].subtract(x[0]), x.at[i].min(0.0, mode="clip"), x.at[1:, ::2].set(5.0), x.at[i[:4]].apply(jnp.sin),
        jax.vmap(lambda row, at: row.at[at].apply(jnp.exp))(x, i[:3]),
        jax.vmap(lambda row, at: row.at[at].add(3.0))(x, i[:3]), jnp.bincount(i, length=4),
        jax.ops.segment_sum(x, i[:3], 4)], X, STRAY),
    "dynamic slices": (lambda x, i: [*(lax.dynamic_slice(x, (i[n], i[n + 1]), (2, 3)) for n in range(4)),
        *(lax.dynamic_update_slice(x, -x[:2, :2], (i[n], i[n + 1])) for n in range(4)),
        lax.dynamic_slice(x, (9, 1), (1, 2))], X, STRAY),
    "sorts": (each(jnp.sort, jnp.argsort, lambda x: jnp.argsort(x, 0, descending=True), lambda x: lax.top_k(x, 3),
        lambda x: jnp.lexsort((x[0], x[1])), lambda x: jnp.lexsort(x), lambda x: jnp.median(x, 1),
        lambda x: lax.approx_max_k(x + jnp.arange(9) / 99, 2)), TIES),
    "sorts of edge values": (each(jnp.sort, jnp.argsort, lambda x: lax.top_k(x, 11)), ODD),
    "searches": (lambda x: [jnp.searchsorted(jnp.sort(x[0]), x[1]), jnp.unique(x, size=3), jnp.nonzero(x > 1, size=6),
        jnp.interp(x[0] / 3, jnp.arange(9.0), x[1])], TIES),
    "complex numbers": (complex_functions, X, Y),
    "spectra": (lambda x: [parts(jnp.fft.fft(x), jnp.fft.rfft(x, axis=1), jnp.fft.ifft2(x), jnp.fft.rfftn(x)),
        jnp.fft.irfft(jnp.fft.rfft(x) * 1j), jnp.fft.irfft2(jnp.fft.rfft2(x[..., :3]), (3, 3))], CUBE),
    "loops": (lambda x: [lax.fori_loop(0, 4, lambda i, v: v * 0.5 + i, x),
        lax.while_loop(lambda v: abs(v).sum() > 1, lambda v: v / 2, x),
        lax.scan(lambda c, row: (c + row, c * row), x[0], x, reverse=True),
        lax.fori_loop(0, 3, lambda i, v: (v[1], lax.fori_loop(0, i, lambda j, w: w + v[0], v[0])), (x, -x)),
        lax.while_loop(lambda v: False, jnp.sin, x), lax.associative_scan(jnp.add, x, axis=1)], X),
    "branches": (lambda x, i: [lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
        lax.cond(x[0, 0] < 0, lambda: (x, 1), lambda: (x * 0, 2)),
        lax.map(lambda n: lax.switch(n, [jnp.sin, jnp.abs, jnp.exp, lambda v: v], x), i)], X, STRAY),
    "random numbers": (lambda n: [jax.random.uniform(jax.random.key(n[0, 0]), (4,)),
        jax.random.normal(jax.random.key(n[0, 1]), (3,))], N),
    "hints": (lambda x: [lax.optimization_barrier(x) + 1, jax.checkpoint(jnp.sin)(x),
        lax.composite(lambda v, gain: v * gain, "my.scale")(x, gain=2.0)], X),
}  # fmt: skip


LONG = ("positive", "binary", "bits", "searches", "complex numbers", "random numbers", "resizes", "precision")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in LONG)) for name in CASES])
def test_agrees_with_jax(name):
    assert_agrees_with_jax(*CASES[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jax_in_c(name):
    function, *inputs = CASES[name]
    program = program_of(graph_of(text_of(function, *inputs)), "host")
    assert_all_close(program.run(*inputs), jax_results(function, *inputs))
