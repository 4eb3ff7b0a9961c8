"""A recurrent model that `quantize` has written is a model like any other."""

import numpy as np
import pytest

import edgewright as ew
from edgewright.accuracy.judging.gathering import gathered
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.task import net_of
from edgewright.frontends import onnx
from support.compiled import assert_check_passes, onnx_runtime

torch = pytest.importorskip("torch")
SAMPLES = np.random.default_rng(0).normal(size=(32, 16, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    class Recurrent(torch.nn.GRU):
        def forward(self, x):
            return super().forward(x)[0]

    torch.manual_seed(0)
    network = Recurrent(3, 8, batch_first=True).eval()
    return ew.quantize(network, SAMPLES, example_inputs=(torch.tensor(SAMPLES[:1]),), workers=0).model


def test_check_allows_its_steps_to_add_up_and_holds_it_to_the_evaluator(model):
    report = assert_check_passes(onnx.from_proto(model), [SAMPLES[:1]], "c")
    assert [row.error for row in report.evaluated] == [0]


def test_it_can_be_read_again_with_samples_and_labels_in_tables(model, tmp_path):
    np.savetxt(tmp_path / "x.csv", SAMPLES.reshape(32, -1), delimiter=",")
    (tmp_path / "y.csv").write_text("class\r\n" + "0\r\n1\r\n" * 16)
    data = gathered(net := net_of(model, None, None, None, None), tmp_path / "x.csv", tmp_path / "y.csv", None, print)
    assert [int(own) for own in data.labels] == [0, 1] * 16
    np.testing.assert_allclose(outputs_of(net, data)[0][0], onnx_runtime(model, SAMPLES[:1])[0], atol=0.03)
