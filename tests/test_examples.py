"""The four applications, run as a user runs them, and judged against the truth or an outside runtime."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support.compiled import DIGITS, onnx_runtime, shared

ROOT = DIGITS.parents[2]
soundfile, Image = pytest.importorskip("soundfile"), pytest.importorskip("PIL.Image")


def example(name, *arguments, expect=0):
    command = [sys.executable, "-m", f"examples.{name}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert "Traceback" not in done.stderr and done.returncode == expect, done.stderr
    return done.stdout + done.stderr


def decibels(sound, wanted):
    return 10 * np.log10(np.sum(wanted**2) / np.sum((sound - wanted) ** 2))


def test_the_denoiser_gives_what_torch_s_transforms_and_onnx_runtime_do(tmp_path):
    torch, onnxruntime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    noisy = soundfile.read(ROOT / "examples/speech/noisy.wav", dtype="float32")[0][8192:][:8192]
    soundfile.write(tmp_path / "own.wav", noisy, 16_000)
    assert "in time" in example("speech", tmp_path / "own.wav", "--most-db", 20, "--no-scores", "-o", tmp_path)

    framing = {"n_fft": 512, "hop_length": 256, "window": torch.hann_window(512).sqrt()}
    spectra = torch.stft(torch.tensor(noisy), pad_mode="constant", return_complex=True, **framing)
    session = onnxruntime.InferenceSession(ROOT / "examples/speech/denoiser.onnx")
    state = np.zeros(session.get_inputs()[1].shape, np.float32)
    for frame in spectra.T:
        gains, state = session.run(None, {"magnitudes": frame.abs().numpy()[None, None], "state": state})
        frame *= torch.tensor(0.1 + 0.9 * gains.ravel())
    found = soundfile.read(tmp_path / "own_denoised.wav")[0]
    assert decibels(found, torch.istft(spectra, **framing).numpy()) > 50 > 2 * decibels(found, noisy)


@pytest.mark.slow
def test_the_denoiser_helps_a_real_recording_and_its_score_says_so(tmp_path):
    pytest.importorskip("speechmos")
    printed = example("speech", shared("data/audio/speech1_noisy.wav"), "-t", "host", "-o", tmp_path)
    overall = dict(re.findall(r"^ +(\d+) +\S+ +\S+ +(\S+)", printed, re.MULTILINE))
    clean, noisy = (soundfile.read(shared(f"data/audio/speech1_{kind}.wav"))[0] for kind in ("clean", "noisy"))
    assert decibels(soundfile.read(tmp_path / "speech1_noisy_denoised.wav")[0], clean) > decibels(noisy, clean) + 2
    assert float(overall["24"]) > float(overall["0"]) + 0.3


@pytest.mark.slow
def test_the_siren_is_tracked(tmp_path):
    printed = example("siren", "-t", "host", "-o", tmp_path)
    right, degrees = re.search(r"right in (\d+)%.*error is (\S+) degrees", printed, re.DOTALL).groups()
    assert int(right) >= 85 and float(degrees) < 10 and (tmp_path / "street.png").is_file()


def test_the_detector_finds_the_signs_that_were_drawn(tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    monkeypatch.syspath_prepend(ROOT)
    from examples.detector import boxes, signs

    image, truths = signs.scene(np.random.default_rng(5), signs.photo("china.jpg"), 400)
    image.save(tmp_path / "own.png")
    found = re.findall(r"% +(.*), at \[(.*)\]", example("detector", tmp_path / "own.png", "-t", "c", "-o", tmp_path))
    assert len(found) == len(truths) > 1
    for kind, box in truths:
        alike = (np.array(place.split(","), float) for name, place in found if name == signs.NAMES[kind])
        assert max(boxes.overlap(box, own) for own in alike) > 0.6


@pytest.mark.parametrize("layout", ["v5", "v8"])
def test_of_two_boxes_on_one_object_the_surer_stays(layout, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from examples.detector.boxes import boxes_in

    rows = np.zeros((20, 7))  # centre, size, objectness, and two classes
    rows[3], rows[9] = (50, 20, 40, 10, 1, 0, 0.7), (52, 20, 40, 10, 1, 0, 0.9)
    [(corners, kind, score)] = boxes_in((rows if layout == "v5" else np.delete(rows, 4, 1).T)[None], (100, 50), 0.5)
    assert (*corners, kind, score) == pytest.approx((0.32, 0.3, 0.72, 0.5, 1, 0.9))


def test_tiles_leave_no_seams(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from examples.aerial.land import land

    pixels, truth = land(np.random.default_rng(7), 384)
    Image.fromarray(pixels).save(tmp_path / "own.png")
    example("aerial", tmp_path / "own.png", "-o", tmp_path, "-t", "host")
    found = np.asarray(Image.open(tmp_path / "own_classes.png"))
    assert np.mean(found == truth) > 0.95

    model = onnx.load(ROOT / "examples/aerial/land_int8.onnx")
    across = pixels[128:256, 128:256].transpose(2, 0, 1)[None]  # the corners of four tiles meet in its middle
    [scores] = onnx_runtime(model, (across.astype(int) - 128).astype(np.int8))
    assert np.mean(scores[0].argmax(0)[16:-16, 16:-16] == found[144:240, 144:240]) > 0.998


@pytest.mark.parametrize(
    ("name", "remedy"), [("speech", "save it as WAV"), ("siren", "save it as WAV"), ("aerial", "save it as PNG")]
)
def test_a_file_of_another_kind_is_refused(name, remedy, tmp_path):
    assert remedy in example(name, DIGITS, "-o", tmp_path / "new", expect=2) and not (tmp_path / "new").exists()
