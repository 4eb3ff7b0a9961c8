"""Speech denoisers, each written from its paper at a small size."""

import copy
from itertools import pairwise

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

import edgewright as ew  # noqa: E402
from support.torch_checks import assert_agrees, assert_compiles, assert_same, operators_in, randn, settled  # noqa: E402


def half_step_filter(zeros=8):
    """A windowed sinc that gives the values half way between samples."""
    window = torch.hann_window(4 * zeros + 1, periodic=False)[1::2]
    return (torch.linspace(0.5 - zeros, zeros - 0.5, 2 * zeros).sinc() * window).view(1, 1, -1)


class Demucs(nn.Module):
    """Défossez, Synnaeve and Adi, 2020: a U-Net on the waveform at twice its rate, with an LSTM in the middle."""

    def __init__(self, widths=(1, 6, 12, 24)):
        super().__init__()
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for narrow, wide in pairwise(widths):
            self.encoder.append(
                nn.Sequential(nn.Conv1d(narrow, wide, 8, 4), nn.ReLU(), nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1))
            )
            layers = [nn.Conv1d(wide, 2 * wide, 1), nn.GLU(1), nn.ConvTranspose1d(wide, narrow, 8, 4)]
            self.decoder.insert(0, nn.Sequential(*layers, *[nn.ReLU()] * (narrow > 1)))
        self.lstm = nn.LSTM(widths[-1], widths[-1], 2)

    def forward(self, noisy):
        level, length, skips = noisy.std(-1, keepdim=True), noisy.shape[-1], []
        x = F.pad(noisy / (1e-3 + level), (0, (74 - length) % 32))  # so that every stride fits
        x = torch.stack([x, F.conv1d(x, half_step_filter(), padding=8)[..., 1:]], -1).flatten(2)
        for layer in self.encoder:
            skips.append(x := layer(x))
        x = x + self.lstm(x.permute(2, 0, 1))[0].permute(1, 2, 0)
        for layer in self.decoder:
            x = layer(x + skips.pop()[..., : x.shape[-1]])
        x = (x[..., ::2] + F.conv1d(x[..., 1::2], half_step_filter(), padding=8)[..., :-1]) / 2
        return x[..., :length] * level


class Masker(nn.Module):
    """From the log power spectrum to a gain for each bin, and back to a waveform."""

    def forward(self, noisy):
        window = torch.hann_window(64).sqrt()
        spectrum = torch.stft(noisy, 64, 32, window=window, return_complex=True)
        gains = self.gains((spectrum.abs().square() + 1e-6).log10().mT).mT
        return torch.istft(spectrum * gains, 64, 32, window=window, length=noisy.shape[-1])


class NsNet2(Masker):
    """Braun and Tashev, 2020: a dense layer, two GRUs, and three dense layers."""

    def __init__(self):
        super().__init__()
        self.embedding, self.gru = nn.Linear(33, 16), nn.GRU(16, 16, 2, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(16, 24), nn.ReLU(), nn.Linear(24, 24), nn.ReLU(), nn.Linear(24, 33), nn.Sigmoid()
        )

    def gains(self, features):
        return self.head(self.gru(self.embedding(features).relu())[0])


class Cruse(Masker):
    """Braun, Gamper, Reddy and Tashev, 2021: a causal U-Net over frequency, with parallel GRUs and added skips."""

    def __init__(self, widths=(1, 4, 8, 16), groups=4):
        super().__init__()
        pairs = list(pairwise(widths))
        self.encoder = nn.ModuleList(nn.Conv2d(narrow, wide, (2, 3), (1, 2)) for narrow, wide in pairs)
        self.skips = nn.ModuleList(nn.Conv2d(wide, wide, 1, groups=wide) for _, wide in pairs)
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, (2, 3), (1, 2), output_padding=(0, narrow == widths[1]))
            for narrow, wide in pairs
        )
        self.grus = nn.ModuleList(nn.GRU(48 // groups, 48 // groups, batch_first=True) for _ in range(groups))

    def gains(self, features):
        x, skips = features[:, None], []
        for layer, skip in zip(self.encoder, self.skips):
            skips.append(skip(x := F.leaky_relu(layer(F.pad(x, (0, 0, 1, 0))))))
        shares = x.transpose(1, 2).flatten(2).chunk(len(self.grus), 2)
        x = torch.cat([gru(share)[0] for gru, share in zip(self.grus, shares)], 2).unflatten(2, (16, 3)).transpose(1, 2)
        for layer in reversed(self.decoder):
            x = layer(x + skips.pop())[:, :, :-1]
            x = F.leaky_relu(x) if skips else x.sigmoid()
        return x[:, 0]


@pytest.mark.parametrize("check", [assert_agrees, pytest.param(assert_compiles, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "shape", "recurrences"), [(Demucs, (1, 1, 250), 2), (NsNet2, (1, 320), 2), (Cruse, (1, 320), 4)]
)
def test_a_denoiser_agrees_from_waveform_to_waveform(kind, shape, recurrences, check):
    torch.manual_seed(0)
    checked = check(settled(kind()), randn(*shape), others=[(randn(*shape, seed=1) / 10,)])
    assert check is assert_compiles or operators_in(checked).count("recurrent") == recurrences


class Streamed(nn.Module):
    """NsNet2 as a device runs it: a hop of samples at a call."""

    def __init__(self):
        super().__init__()
        self.network = NsNet2()
        self.register_buffer("window", torch.hann_window(64).sqrt())
        for name, shape in ("heard", (32,)), ("hidden", (2, 16)), ("tail", (32,)):
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, hop):
        spectrum = torch.fft.rfft(torch.cat([self.heard, hop]) * self.window)
        features = self.network.embedding((spectrum.abs().square() + 1e-6).log10()).relu()
        steps, self.hidden = self.network.gru(features[None], self.hidden)
        frame = torch.fft.irfft(spectrum * self.network.head(steps[0])) * self.window
        clean, self.heard, self.tail = frame[:32] + self.tail, hop.clone(), frame[32:]
        return clean


@pytest.mark.slow
def test_a_streaming_denoiser_keeps_its_state_on_a_simulated_core():
    torch.manual_seed(0)
    twin = copy.deepcopy(model := Streamed().eval())
    program = ew.compile(model, "rv32imfc", example_inputs=(torch.zeros(32),))
    for hop in randn(6, 32):
        assert_same(program.run(hop.numpy()), twin(hop), 1e-4)
