"""Samples in every form give the same result, and bad ones get a message that says what is wrong."""

import numpy as np
import pytest
import soundfile
from PIL import Image

import edgewright as ew
from edgewright.accuracy.judging.gathering import gathered
from edgewright.accuracy.task import net_of
from support.compiled import DIGITS
from support.onnx_models import Live, from_text, single_node
from support.trained import dense, digits, normal

COLOUR = single_node("Conv", Live((1, 3, 4, 6)), normal(2, 3, 1, 1))
STREAM = from_text(
    "(float[1,16] x, float[1,16] h) => (float[1,16] y, float[1,16] g) { p = MatMul(x, w) y = Add(p, h) g = Tanh(y) }",
    w=normal(16, 16),
)


def read(model, samples, labels=None, pixels=None, state=None):
    notes = []
    return gathered(net_of(model, None, None, None, state), samples, labels, pixels, notes.append), notes


def test_every_form_gives_the_same_samples(tmp_path):
    x, y = normal(10, 3, 4, 6), np.arange(10) % 2
    np.savez(tmp_path / "a.npz", x=x, y=y)
    np.savez_compressed(tmp_path / "b.npz", x0=x.astype(">f8"), labels=y.astype(np.uint8))
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    np.save(tmp_path / "y.npy", y)
    forms = [
        ((x, y), None), (x[:, None], y), ({"x": x, "y": y}, None), (zip(x, y), None), (list(x), y.tolist()),
        ([(x[:6], y[:6]), (x[6:], y[6:])], None), (tmp_path / "a.npz", None), (str(tmp_path / "b.npz"), None),
        (tmp_path / "x.npy", tmp_path / "y.npy"),
    ]  # fmt: skip
    for number, form in enumerate(forms):
        data, _ = read(COLOUR, *form)
        np.testing.assert_array_equal(data.inputs[0][:, 0], x, f"form {number}")
        np.testing.assert_array_equal(np.ravel(data.labels), y, f"form {number}")


def test_a_folder_of_images_by_class(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (12, 4, 6, 3), np.uint8)
    for number, picture in enumerate(pictures):
        (folder := tmp_path / ("cats", "dögs")[number // 6]).mkdir(exist_ok=True)
        Image.fromarray(picture).convert(("RGB", "RGBA")[number % 2]).save(
            folder / f"{number:02}.{('bmp', 'PNG')[number % 2]}"
        )
    (tmp_path / ".DS_Store").write_text("")
    (tmp_path / "cats/Thumbs.db").write_text("")
    data, notes = read(COLOUR, tmp_path, pixels="0:255")
    np.testing.assert_allclose(data.inputs[0][:, 0], pictures.transpose(0, 3, 1, 2), atol=1e-3)
    assert np.ravel(data.labels).tolist() == [0] * 6 + [1] * 6 and "0 cats, 1 dögs" in notes[0]
    (tmp_path / "cats/cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(ew.EdgewrightError, match=r"cut\.png cannot be read as an image"):
        read(COLOUR, tmp_path)


def test_a_folder_of_sounds_gives_clips_or_whole_streams(tmp_path):
    sounds = normal(8, 40, scale=0.1)
    for number, sound in enumerate(sounds):
        (folder := tmp_path / str(10 * (number // 4) + 2)).mkdir(exist_ok=True)
        soundfile.write(folder / f"{number}.wav", np.stack([sound, sound], 1), 16000, ("PCM_16", "FLOAT")[number % 2])
    clips, notes = read(dense(normal(16, 16)), tmp_path)
    np.testing.assert_allclose(clips.inputs[0][:, 0], np.roll(sounds, 4, 0)[:, :16], atol=1e-4)
    assert np.ravel(clips.labels).tolist() == [12] * 4 + [2] * 4 and "cut or padded" in notes[0]
    assert [len(calls) for calls in read(STREAM, tmp_path, state={"g": "h"})[0].samples] == [3] * 8
    soundfile.write(tmp_path / "2/slow.wav", sounds[0], 8000)
    with pytest.raises(ew.EdgewrightError, match=r"8000 Hz.*resample"):
        read(dense(normal(16, 16)), tmp_path)


def with_nan(x):
    x = x.copy()
    x[7, 0, 2, 2] = np.nan
    return x


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: (x[..., :7], y), r"does not fit input .* give data of shape \(1, 1, 8, 8\)"),
        (lambda x, y: (x.swapaxes(2, 3), y), "once they are transposed"),
        (lambda x, y: (x / 255, y), "once they are multiplied by 255"),
        (lambda x, y: (with_nan(x), y), "sample 7 .* holds NaN"),
        (lambda x, y: x, "without labels"),
        (lambda x, y: (x, y[:-1]), "200 samples and 199 labels"),
        (lambda x, y: (x, np.where(y == 3, np.nan, y)), "labels hold NaN"),
        (lambda x, y: (x, y + 1), "labels run from 1 to 10"),
        (lambda x, y: (x, y.astype(str)), "labels must be arrays of numbers"),
        (lambda x, y: (x[:5], y[:5]), "5 samples are too few"),
        (
            lambda x, y: (x[:20], y[:20]),
            "20 samples are too few to judge a loss of at most 1 points?: give at least 50",
        ),
        (lambda x, y: (0 * x, y), "all alike"),
        (lambda x, y: None, "samples are an array"),
        (lambda x, y: {"picture": x}, "the samples name 'picture'"),
        (lambda x, y: "nowhere.npz", r"nowhere\.npz"),
    ],
)
def test_bad_samples_are_explained(spoil, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.tune(digits().model, spoil(*digits().given), max_loss=1, workers=0)


def test_another_layout_and_another_range_are_told_apart():
    with pytest.raises(ew.EdgewrightError, match="transpose the data"):
        ew.quantize(COLOUR, normal(10, 4, 6, 3))
    with pytest.raises(ew.EdgewrightError, match="takes values from 0 to 1, and the samples run from 0 to 255"):
        ew.quantize(DIGITS, digits().given[0] * 255)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (lambda y: (y + 1) % 10, {}, "with label 0 as 9, 1 as 0.*renumber"),
        (lambda y: y[::-1], {"max_loss": 1}, "near chance"),
        (lambda y: y, {"min_quality": 0.8}, "is a percentage for top1: give 80"),
        (lambda y: np.eye(10)[y] * 5000, {}, "scale the labels"),
    ],
)
@pytest.mark.filterwarnings("ignore:the model is right")
def test_a_limit_that_would_mean_nothing_is_refused(labels, options, message):
    _, model, (x, y), _ = digits()
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.quantize(model, (x, labels(y)), **options)


def test_one_faulty_pixel_is_named_and_does_not_set_the_range():
    _, model, (x, y), _ = digits()
    (x := x.copy())[7, 0, 3, 3] = 255
    with pytest.warns(UserWarning, match="1 of the samples reach up to 255"):
        assert ew.quantize(model, [x, y.astype(np.float32)]).loss <= 1


def test_classes_are_no_truth_for_a_signal():
    with pytest.warns(UserWarning, match="the labels are classes"):
        assert ew.quantize(dense(normal(8, 8)), (normal(20, 8), np.zeros(20, int)), metric="psnr").original is None


def test_a_pytorch_data_set():
    torch = pytest.importorskip("torch")
    data, _ = read(COLOUR, torch.utils.data.TensorDataset(torch.tensor(normal(9, 3, 4, 6)), torch.arange(9)))
    assert np.ravel(data.labels).tolist() == list(range(9)) and data.inputs[0].shape == (9, 1, 3, 4, 6)


def test_a_result_is_not_saved_under_the_name_of_another_format(tmp_path):
    with pytest.raises(ew.EdgewrightError, match=r"would hold no \.tflite file"):
        ew.quantize(dense(normal(8, 8)), normal(20, 8)).save(tmp_path / "x.tflite")
