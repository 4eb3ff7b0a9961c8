"""Predictors of speech quality and trackers of sound, each written from its paper at a small size."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from support.torch_checks import assert_agrees, assert_compiles, operators_in, randn, settled  # noqa: E402


class DnsMos(nn.Module):
    """Reddy, Gopal and Cutler, 2022: convolutions on the log power spectrum, a global maximum, and three scores."""

    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(1, 12, 3, padding=1), nn.ReLU()]
        for before, after in (12, 6), (6, 4), (4, 4):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.3)]
        self.features = nn.Sequential(*layers, nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1))
        self.scores = nn.Sequential(
            nn.Flatten(), nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3)
        )

    def forward(self, speech):
        spectrum = torch.stft(speech, 40, 20, window=torch.hamming_window(40), center=False, return_complex=True)
        features = self.features(10 * spectrum.abs().square().clamp(min=1e-12).log10().mT[:, None])
        return self.scores(features), features


class Nisqa(nn.Module):
    """Mittag, Naderi, Chehadi and Möller, 2021: a CNN on each segment, self-attention, and attention pooling."""

    def __init__(self):
        super().__init__()

        def block(before, after, *pooled):
            pool = [nn.AdaptiveMaxPool2d(pooled), nn.Dropout2d(0.2)] if pooled else []
            return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), *pool)

        self.framewise = nn.Sequential(
            block(1, 4, 8, 5), block(4, 6, 4, 3), block(6, 6), nn.Conv2d(6, 6, (3, 3), padding=(1, 0))
        )
        self.embedding = nn.Sequential(nn.Flatten(), nn.Linear(24, 8), nn.LayerNorm(8))
        self.attention = nn.ModuleList(nn.TransformerEncoderLayer(8, 1, 8) for _ in range(2))
        self.weights = nn.ModuleList(nn.Sequential(nn.Linear(8, 12), nn.ReLU(), nn.Linear(12, 1)) for _ in range(5))
        self.scores = nn.ModuleList(nn.Linear(8, 1) for _ in range(5))

    def forward(self, mel, segments):
        x = self.embedding(self.framewise(mel.unfold(1, 7, 4).transpose(0, 1)[:, None]))
        padding = torch.arange(len(x)) >= segments
        for layer in self.attention:
            x = layer(x, src_key_padding_mask=padding)
        shares = (weigh(x).T.masked_fill(padding, -torch.inf).softmax(1) for weigh in self.weights)
        return torch.cat([score(share @ x) for score, share in zip(self.scores, shares)], 1)


class QualityNet(nn.Module):
    """Fu, Tsao, Hwang and Wang, 2018: a bidirectional LSTM scores each frame, and the mean scores the utterance."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(17, 10, bidirectional=True, batch_first=True)
        self.score = nn.Sequential(nn.Linear(20, 5), nn.ELU(), nn.Linear(5, 5), nn.ELU(), nn.Linear(5, 1))

    def forward(self, magnitudes):
        frames = self.score(self.lstm(magnitudes)[0])
        return frames.mean(1), frames


class Tracker(nn.Module):
    """SELDnet, of Adavanne, Politis, Nikunen and Virtanen, 2019: each class's activity and direction in each frame."""

    def __init__(self, kind):
        super().__init__()
        layers = []
        for before in 8, 6:
            layers += [nn.Conv2d(before, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d((1, 4))]
        self.features, self.memory = nn.Sequential(*layers), kind(12, 8, 2, batch_first=True, bidirectional=True)
        self.activity = nn.Sequential(nn.Linear(16, 8), nn.Linear(8, 3), nn.Sigmoid())
        self.direction = nn.Sequential(nn.Linear(16, 8), nn.Linear(8, 9), nn.Tanh(), nn.Unflatten(2, (3, 3)))

    def forward(self, microphones):
        spectra = torch.stft(microphones, 64, 32, window=torch.hamming_window(64), center=False, return_complex=True)
        spectra = spectra[:, 1:-1].mT
        x = self.features(nn.functional.pad(torch.cat([spectra.abs(), spectra.angle()]), (0, 1))[None])
        x = self.memory(x.transpose(1, 2).flatten(2))[0].tanh()
        return self.activity(x), self.direction(x)


CASES = {
    "DNSMOS": (DnsMos, lambda seed: (randn(1, 400, seed=seed),), 0),
    "NISQA": (Nisqa, lambda seed: (randn(16, 27, seed=seed), torch.tensor(6 - 2 * seed)), 0),
    "QualityNet": (QualityNet, lambda seed: (randn(1, 12, 17, seed=seed).abs(),), 2),
    "GRU tracker": (lambda: Tracker(nn.GRU), lambda seed: (randn(4, 256, seed=seed),), 4),
    "LSTM tracker": (lambda: Tracker(nn.LSTM), lambda seed: (randn(4, 256, seed=seed),), 4),
}


@pytest.mark.parametrize("check", [assert_agrees, pytest.param(assert_compiles, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_a_listener_agrees(name, check):
    torch.manual_seed(0)
    make, sample, recurrences = CASES[name]
    checked = check(settled(make()), *sample(0), others=[sample(1)])
    assert check is assert_compiles or operators_in(checked).count("recurrent") == recurrences
