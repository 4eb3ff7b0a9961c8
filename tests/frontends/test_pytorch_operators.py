"""ATen's operators beside PyTorch. Each case is one export, so it holds many calls."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from support.torch_checks import Function, assert_agrees, assert_compiles, operators_in, randn, settled  # noqa: E402

X, Y, IMAGE = randn(3, 4, 5), randn(3, 4, 5, seed=1), randn(2, 4, 7, 6)
N = (X * 5).long()
PLACES = torch.tensor([[2, 0], [1, 1], [0, 2]])


def functions(x):
    unit, names = x.tanh() * 0.9, "abs neg sign floor ceil round trunc frac exp exp2 expm1 erf erfc sin cos sinh cosh"
    return (
        [getattr(x, name)() for name in f"{names} atan asinh sigmoid square reciprocal sinc deg2rad".split()],
        [getattr(x.abs() + 1, name)() for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "acosh")],
        [unit.asin(), unit.acos(), unit.atanh(), unit.tan(), unit.abs().logit(1e-3), x.log().nan_to_num(2.0)],
        [x.log().isnan(), (1 / x.floor()).isinf(), x.log().isfinite(), x**2, x**-3, 2**x, x.abs() ** 0.3],
    )


def activations(x):
    names = "relu relu6 elu selu celu gelu silu mish softplus softsign hardswish hardsigmoid hardtanh leaky_relu"
    return (
        [getattr(F, name)(x * 3) for name in f"{names} logsigmoid tanhshrink softshrink hardshrink".split()],
        [F.gelu(x, approximate="tanh"), F.softplus(x, 2, 1), F.celu(x, 0.5), F.glu(x, 1), F.threshold(x, 0.1, 7)],
        [F.prelu(x, torch.arange(4.0)), x.softmax(1), x.log_softmax(-1), F.softmin(x, 0), F.dropout(x, 0.5, False)],
    )


def arithmetic(x, y, n):
    return (
        [x + n, 1 - x, torch.sub(x, y, alpha=3), n * 2.5, n / 2, n // 3, n % -3, x % y, x.fmod(y), x // y, n**2],
        [torch.div(n, 4, rounding_mode="trunc"), x.maximum(y), torch.min(x, y), x.atan2(y), x.hypot(y), x.lerp(y, 0.3)],
        [x.clamp(-0.5, 0.5), x.clamp(y), n.clamp(max=1.5), x.addcmul(x, y, value=2), x.logaddexp(y), x.copysign(y)],
        [n > 0.5, n == x, x <= y, (x > 0) & (y > 0), (x > 0) + (y > 0), ~n, n ^ 5, n << 2, n >> 1, x.logical_and(n)],
        [
            torch.where(x > 0, 1, y),
            x.masked_fill(n > 0, -torch.inf),
            x.int(),
            x.half(),
            n.bool(),
            n.to(torch.uint8) + 200,
        ],
        [
            x.view(torch.int32),
            x.bfloat16().float(),
            x.isclose(y, atol=1.0),
            F.mse_loss(x, y),
            F.cosine_similarity(x, y),
        ],
    )


def reductions(x, n):
    return (
        [x.sum(), x.sum((0, -1), True), x.mean(1), x.prod(2), x.amax((0, 1)), x.amin(), x.max(), x.min(1), x.argmax()],
        [x.argmin(1, True), (x > 0).sum(1), (x > 1).any(1), (x > -1).all(), n.count_nonzero(0), x.aminmax(dim=1)],
        [x.var(), x.std(1, False), torch.var_mean(x, (0, 2), correction=2), x.norm(), x.norm(1, 1), x.norm(torch.inf)],
        [x.logsumexp(1), x.cumsum(1), n.cumprod(0), x.logcumsumexp(2), n.cummax(2), x.diff(), F.normalize(x)],
        [x.topk(2, 1), x.topk(3, largest=False), n.sort(stable=True), x.argsort(0, True), x.median(1), x.kthvalue(2)],
    )


def movement(x, y):
    return (
        [x.flatten(1), x.permute(2, 0, 1).reshape(5, -1), x.unflatten(1, (2, 2)), x[0].T, x.mT, x.movedim(0, -1)],
        [
            x[1],
            x[:, -1],
            x[..., 1::2],
            x[None, :2, None].squeeze(),
            x[:, :1].expand(2, -1, 3, -1),
            x.repeat(2, 1, 2, 1),
        ],
        [x.split(3, 2), x.chunk(2, 1), x.unbind(), x.tensor_split(2, 2), x.narrow(1, -3, 2), x.flip(0, 2), x.tile(2)],
        [torch.cat([x, y.long(), torch.empty(0)], 1), torch.stack([x, y], -1), x.roll((1, -2), (0, 2)), x.roll(7)],
        [
            F.pad(x, (1, -1, 2, 0), value=3.0),
            *(F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
        ],
        [
            x.unfold(2, 3, 2),
            x.tril(1),
            x.triu(),
            x.diagonal(1, 1, 2),
            x[0, 0].diag_embed(),
            x.as_strided((3, 2), (7, 3), 1),
        ],
        [F.pixel_shuffle(x[None].transpose(1, 2), 2), F.pixel_unshuffle(x[..., :4], 2), F.channel_shuffle(x, 2)],
        [x.repeat_interleave(2, 1), torch.meshgrid(x[0, 0], y[0, 0], indexing="xy"), x.rot90()],
    )


def creation(x):
    made = [torch.arange(5), torch.arange(1, 2, 0.2), torch.linspace(-1, 1, 5), torch.eye(4, 5), torch.full((5,), 3)]
    made += [torch.ones_like(x), x.new_zeros(5), x.new_full((5,), 2), torch.tensor([1.0, 2, 3, 4, 5])]
    made += [torch.hann_window(5), torch.hamming_window(5, False), torch.blackman_window(5), torch.bartlett_window(5)]
    return [x + part for part in made]


def indexing(x, i):
    rows, flat = x[:, 0], i[:, 0]
    return (
        [
            x[i],
            x[:, i],
            x[i, i],
            x[i, :, i - 3],
            x[:, flat[:, None], flat],
            x.index_select(2, flat),
            F.embedding(i, rows),
        ],
        [rows.gather(1, i), rows.take_along_dim(i, 1), rows.scatter(1, i[:, :1], 9.0), rows.scatter_add(1, i, x[:, 1])],
        [rows.scatter_reduce(1, i, rows, how, include_self=own) for how in ("amax", "mean") for own in (True, False)],
        [x.index_put((flat,), x), x.index_put((i, i), x[0, 0], True), x.index_add(1, flat, x[:, :3]), x.take(i)],
        [x.index_copy(0, flat, x), x.index_fill(1, flat, 2.0), F.one_hot(i, 4)],
        [
            x.masked_scatter(x[0] > 0, x * 2),
            torch.bucketize(x, torch.arange(3)),
            torch.searchsorted(rows.sort().values, x[:, 1], right=True),
        ],
        [(x > 1).nonzero_static(size=20), x.log().fmax(x), torch.cdist(x, rows, 1)],
        [x.slice_scatter(x[..., :2], 2, 1, 5, 2), x.select_scatter(rows, 1, -1)],
    )


def products(x, y):
    a, b, mask = x[0], y[0], y[0, :, :4] > 0.5
    attend, heads = F.scaled_dot_product_attention, x[None].transpose(1, 2)
    return (
        [x @ y.mT, a @ b[0], a[0].dot(b[0]), a.mm(b.T), x.bmm(y.mT), F.linear(x, b, b[:, 0]), a[0].outer(b[0])],
        [a[0, :4].addmm(a, b.T, beta=2, alpha=3), x[..., :4].baddbmm(x, y.mT), torch.einsum("bij,bkj->ik", x, y)],
        [torch.tensordot(x, y, ([0, 2], [0, 2])), F.bilinear(a[:, :4], b, y), a.trace()],
        [attend(x, y, y), attend(x, y, x, is_causal=True, scale=0.3), attend(x, y, y, mask & (a[:, :1] > 0))],
        [
            attend(heads, heads, heads).transpose(1, 2).view(1, 3, 20),
            attend(x, y, y, a[:, :4]),
            attend(x[None], y[None, :1], y[None, :1], enable_gqa=True),
        ],
    )


def pools(x):
    return (
        [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 2, ceil_mode=True, return_indices=True),
            F.max_pool1d(x[0], 2, 1, 0, 2),
        ],
        [F.max_pool3d(x, 2), F.avg_pool1d(x[0], 2), F.avg_pool3d(x[None], 2), F.lp_pool2d(x, 2, 2)],
        [F.avg_pool2d(x, 3, 2, 1, ceil, pads) for ceil in (False, True) for pads in (False, True)],
        [F.avg_pool2d(x, 3, 2, 1, True, divisor_override=5), F.adaptive_avg_pool1d(x[0], 4), F.unfold(x, 3, 1, 1, 2)],
        [F.adaptive_avg_pool2d(x, size) for size in (1, (7, 2), (3, 4), 9)],
        [F.adaptive_max_pool2d(x, size, True) for size in (1, (7, 2), (3, 4))],
        [F.fold(x.flatten(2), (8, 7), 2), F.local_response_norm(x, 3)],
    )


def resizes(x):
    sizes = [{"scale_factor": 2}, {"size": (4, 9)}, {"scale_factor": 1.7}, {"scale_factor": (1.1, 0.6)}]
    grid = x[:, :2].permute(0, 2, 3, 1)
    return (
        [
            F.interpolate(x, mode=mode, **to)
            for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
            for to in sizes
        ],
        [F.interpolate(x, (9, 4), mode=mode, align_corners=True) for mode in ("bilinear", "bicubic")],
        [F.interpolate(x, (3, 8), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")],
        [
            F.interpolate(x[0], 11, mode="linear"),
            F.interpolate(x[None], 5, mode="trilinear"),
            F.interpolate(x, 3, mode="area"),
        ],
        [F.grid_sample(x, grid, "bilinear", border, False) for border in ("zeros", "border", "reflection")],
    )


def transforms(x, y):
    z, signal, window, fft = torch.complex(x, y), x.flatten(), torch.hann_window(12), torch.fft
    spectrum = torch.stft(signal, 16, 4, 12, window, return_complex=True)
    return (
        [fft.rfft(x), fft.rfft(x, 8, 1, "ortho"), fft.fft(z, dim=0), fft.ifft(x, norm="forward"), fft.irfft(z, 7)],
        [
            fft.hfft(z),
            fft.ihfft(x),
            fft.hfftn(z),
            z.index_put((x > 0,), z[0, 0, 0]),
            fft.rfft2(x),
            fft.irfft2(z),
            fft.fftn(z, (2, 6)),
            fft.fftshift(z),
            z.abs(),
            z.angle(),
            z.real,
            z.imag,
        ],
        [z * z.conj(), z / (z + 2j), z * x, -z.exp(), torch.polar(x.abs(), y), z.mT[1:], z.mean(1), z @ z.mT],
        [spectrum, torch.istft(spectrum, 16, 4, 12, window), torch.istft(spectrum * 2, 16, 4, 12, window, length=57)],
        [torch.stft(x.flatten(1), 8, 3, window=torch.ones(8), center=False, normalized=True, return_complex=True)],
    )


def writes(x, y):
    a, b, c, d = x.clone(), x.permute(2, 0, 1) * 2, torch.zeros(6, 5), y + 1
    row, early = a[1], a[0] + 0
    a[..., :2] = a[..., 2:4].sigmoid()
    a[1, ::2] += 3
    row.mul_(2).relu_()
    b.transpose(0, 1)[1:, 2].fill_(7)
    b.permute(1, 2, 0).view(-1)[3:17].neg_()
    c[1:5] = y[0]
    c.diagonal().add_(1)
    c[c > 1] = 0.5
    c.view(3, 10).clamp_(min=-0.5)
    d.unsqueeze_(0).transpose_(1, 2)[0, 0].zero_()
    copy = b.reshape(-1)
    copy += 1
    return a, row, early, b, c, d, copy, torch.add(x, y, out=torch.empty(3, 4, 5))


CASES = {
    functions: (X,), activations: (X,), arithmetic: (X, Y, N), reductions: (X, N), movement: (X, Y), creation: (X,),
    indexing: (X, PLACES), products: (X, Y), pools: (IMAGE,), resizes: (IMAGE,), transforms: (X, Y), writes: (X, Y),
}  # fmt: skip
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


@each_case
def test_operators_agree(case):
    assert_agrees(case, *CASES[case])


@pytest.mark.slow
@each_case
def test_operators_agree_after_torch_has_decomposed_them(case):
    assert_agrees(case, *CASES[case], decomposed=True)


@pytest.mark.slow
@each_case
def test_operators_agree_in_c(case):
    assert_compiles(case, *CASES[case], tolerance=2e-5)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_layers_agree():
    torch.manual_seed(0)
    on_images = [
        nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2), bias=False),
        nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"), nn.Conv3d(2, 3, 2), nn.BatchNorm2d(4),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        nn.InstanceNorm2d(4, affine=True), nn.GroupNorm(2, 4), nn.LayerNorm((7, 6)), nn.RMSNorm(6), nn.PReLU(4),
    ]  # fmt: skip
    on_sequences = [
        nn.utils.parametrizations.weight_norm(nn.Conv1d(7, 3, 2)), nn.ConvTranspose1d(7, 2, 4, 3, dilation=2),
        nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), nn.BatchNorm1d(7), nn.RReLU(),
    ]  # fmt: skip
    on_rows = [nn.LSTMCell(6, 3), nn.GRUCell(6, 3), nn.RNNCell(6, 3)]

    def layers(x):
        return [
            [layer(given) for layer in kind]
            for kind, given in [(on_images, x), (on_sequences, x[0]), (on_rows, x[0, 0])]
        ]

    assert_agrees(settled(Function(layers, *on_images, *on_sequences, *on_rows)), IMAGE)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "proj_size": 3}),
        (nn.LSTM, {"bias": False, "batch_first": True}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "dropout": 0.5}),
        (nn.RNN, {"nonlinearity": "relu", "bidirectional": True}),
        (nn.RNN, {"num_layers": 3}),
    ],
)
def test_a_recurrent_module_is_one_recurrence_for_each_layer_and_direction(kind, options):
    torch.manual_seed(0)
    layer = kind(5, 6, **options).eval()
    with torch.no_grad():
        state = layer(Y)[1]
    states = state if kind is nn.LSTM else (state,)
    module = assert_agrees(Function(lambda x, *h: layer(x, h if kind is nn.LSTM else h[0]), layer), X, *states)
    assert operators_in(module).count("recurrent") == layer.num_layers * (1 + layer.bidirectional)
    if layer.proj_size:
        assert_compiles(layer, X)


VIEWS = [
    lambda x: x.transpose(0, -1), lambda x: x[..., 1:], lambda x: x[::2], lambda x: x[-1][None],
    lambda x: x.reshape(2 - x.numel() % 2, -1),
    lambda x: x.flatten(), lambda x: x.contiguous(), lambda x: x[None], lambda x: x.movedim(0, -1), lambda x: x + 1,
]  # fmt: skip


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(VIEWS), st.booleans()), min_size=3, max_size=10))
def test_writes_through_any_views_reach_the_tensors_that_they_do_in_torch(steps):
    def run(x):
        tensors = [x * 1]
        for number, (source, view, writes) in enumerate(steps):
            if (found := view(tensors[source % len(tensors)])).numel():
                tensors.append(found.mul_(2).add_(number) if writes else found)
        return tensors

    assert_agrees(run, X)
