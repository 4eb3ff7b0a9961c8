"""Models that PT2E has quantised."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pt2e = pytest.importorskip("torchao.quantization.pt2e.quantize_pt2e")

from torch import nn  # noqa: E402
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86  # noqa: E402
from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack  # noqa: E402

import edgewright as ew  # noqa: E402
from edgewright.frontends import load  # noqa: E402
from edgewright.ir.graph import operations  # noqa: E402
from edgewright.ir.interpret import interpret  # noqa: E402
from edgewright.ir.nn import OperatorOp, operand_of  # noqa: E402
from edgewright.ir.parsing import context  # noqa: E402
from edgewright.rewrites.graph import Rewrite  # noqa: E402
from support.torch_checks import randn, saved, settled  # noqa: E402

SAMPLES = [randn(1, 3, 8, 8, seed=seed) for seed in range(4)]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))

    def forward(self, image):
        x = self.stem(image)
        return self.head((x + self.depthwise(x)).relu())


def quantised(quantiser):
    torch.manual_seed(0)
    observed = pt2e.prepare_pt2e(torch.export.export(settled(Residual()), (SAMPLES[0],)).module(), quantiser)
    for sample in SAMPLES:
        observed(sample)
    return pt2e.convert_pt2e(observed)


def symmetric(**options):
    return xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config(**options))


def rewritten(source):
    Rewrite().apply(context(), module := source.graph({}))
    return module, [op for op in operations(module) if isinstance(op, OperatorOp)]


def test_every_layer_is_integer_and_agrees_to_a_step(tmp_path):
    model = quantised(symmetric(is_per_channel=True))
    step = model.graph.output_node().args[0][0].args[1]
    source = load(saved(torch.export.export(model, (SAMPLES[0],)), tmp_path))
    _, layers = rewritten(source)
    on_floats = [op.operator.name for op in layers if any(operand_of(x).element.real for x in (op.result, *op.inputs))]
    assert on_floats == ["quantize", "dequantize"]
    assert sum(op.operator.name in ("conv", "matmul") for op in layers) == 3
    program = ew.compile(source, "cv32e40p")
    for sample in SAMPLES:
        np.testing.assert_allclose(program.run(sample.numpy())[0], model(sample).numpy(), rtol=0, atol=1.01 * step)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quantiser", "integer_products"),
    [
        (symmetric, 3),
        (lambda: symmetric(act_qmin=-64, act_qmax=63, weight_qmin=-7, weight_qmax=7), 3),
        (lambda: x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config()), 3),
        (lambda: symmetric(is_per_channel=True, is_dynamic=True), 0),
    ],
    ids=["by tensor", "narrow", "unsigned", "dynamic"],
)
def test_other_schemes_agree(quantiser, integer_products):
    module, layers = rewritten(load(model := quantised(quantiser()), (SAMPLES[0],)))
    products = [op for op in layers if op.operator.name in ("conv", "matmul")]
    assert sum(not operand_of(op.inputs[0]).element.real for op in products) == integer_products
    for sample in SAMPLES:
        wanted = model(sample).detach().numpy()
        np.testing.assert_allclose(interpret(module, sample.numpy())[0], wanted, rtol=0, atol=np.ptp(wanted) / 100)
