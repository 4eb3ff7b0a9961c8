"""Published networks, which are downloaded by name from the Hugging Face Hub, beside their frameworks."""

import json
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
hub = pytest.importorskip("huggingface_hub")
transformers = pytest.importorskip("transformers")

from safetensors.torch import load_file  # noqa: E402

import edgewright as ew  # noqa: E402
from support.resnet import ResNet18  # noqa: E402
from support.torch_checks import arrays, assert_same, randn, saved  # noqa: E402

pytestmark = pytest.mark.slow

# The peak is read from the process's own record, as `ru_maxrss` would start at its parent's.
MEASURED = """
import json, os, re, resource, sys
import edgewright as ew
ew.compile(sys.argv[1])
own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([sum(os.times()[:4]), 1024 * max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)]))
"""


def downloaded(load, name, *args):
    try:
        return load(name, *args)
    except OSError as problem:
        pytest.skip(f"{name} cannot be downloaded: {problem}")


def assert_model_agrees(model, **inputs):
    program = ew.compile(model.eval(), example_inputs=inputs)
    with torch.no_grad():
        assert_same(program.run(**dict(zip(inputs, arrays(inputs)))), model(**inputs), 1e-4)
    return program


@pytest.mark.skipif(sys.platform != "linux", reason="measures memory through /proc")
def test_resnet_18_agrees_and_compiles_in_a_minute_and_two_gigabytes(tmp_path):
    network, image = ResNet18().eval(), randn(1, 3, 224, 224)
    network.load_state_dict(load_file(downloaded(hub.hf_hub_download, "timm/resnet18.a1_in1k", "model.safetensors")))
    path = saved(torch.export.export(network, (image,)), tmp_path)
    seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", MEASURED, path]))
    print(f"{seconds:.1f} s, {peak / 1e9:.2f} GB")
    assert seconds < 60 and peak < 2e9
    assert_same(ew.compile(path).run(image.numpy()), network(image), 1e-4)


def test_vit_agrees():
    model = downloaded(transformers.ViTForImageClassification.from_pretrained, "google/vit-base-patch16-224")
    program = assert_model_agrees(model, pixel_values=randn(1, 3, 224, 224))
    assert [output.name for output in program.outputs] == ["logits"]


def test_minilm_agrees_on_a_padded_sentence():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenise = downloaded(transformers.AutoTokenizer.from_pretrained, name)
    tokens = tokenise("Small chips run large models.", padding="max_length", max_length=32, return_tensors="pt")
    program = assert_model_agrees(model := downloaded(transformers.AutoModel.from_pretrained, name), **tokens)
    other = tokenise(
        "The mask is an input, so a longer sentence needs no other build.",
        padding="max_length",
        max_length=32,
        return_tensors="pt",
    )
    assert_same(program.run(**{key: x.numpy() for key, x in other.items()}), model(**other), 1e-4)


def test_the_encoder_of_whisper_agrees():
    model = downloaded(transformers.WhisperModel.from_pretrained, "openai/whisper-tiny")
    chirp = torch.sin(torch.linspace(0, 250, 80_000) ** 2).numpy()
    features = transformers.WhisperFeatureExtractor()(chirp, sampling_rate=16_000, return_tensors="pt")
    encoder, x = model.encoder.eval(), features.input_features
    (found,) = ew.compile(encoder, example_inputs=(x,)).run(x.numpy())
    # This network magnifies rounding, so that PyTorch's own float32 result is no reference. Its float64 result is.
    with torch.no_grad():
        theirs, exact = encoder(x)[0].numpy(), encoder.double()(x.double())[0].numpy()
    print(ours_off := abs(found - exact).max(), theirs_off := abs(theirs - exact).max())
    assert found.shape == exact.shape and ours_off <= 4 * theirs_off < 1e-3 * abs(exact).max()
