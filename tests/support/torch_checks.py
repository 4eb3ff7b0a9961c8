"""Comparing an imported PyTorch model with PyTorch."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import edgewright as ew
from edgewright.frontends import load
from edgewright.ir import nn
from edgewright.ir.graph import operations
from edgewright.ir.interpret import interpret


class Function(torch.nn.Module):
    """A function of tensors as a module, which holds the layers that it uses."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)
        self.eval()

    def forward(self, *x):
        return self.function(*x)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def settled(module):
    """In evaluation mode, with seeded norms that are not the identity, as those of a trained network are not."""
    with torch.no_grad():
        for number, layer in enumerate(module.modules()):
            if isinstance(layer, torch.nn.modules.batchnorm._NormBase | torch.nn.LayerNorm | torch.nn.GroupNorm):
                for seed, values in enumerate([*layer.parameters(), *layer.buffers()], 8 * number):
                    if values.is_floating_point():
                        values += 0.3 * randn(*values.shape, seed=seed).tanh()
    return module.eval()


def arrays(results):
    tensors = [torch.as_tensor(x).detach() for x in tree_leaves(results) if x is not None]
    return [(torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).numpy() for x in tensors]


def assert_same(found, results, tolerance=2e-5):
    """Floats may differ by a share of the tensor's largest magnitude."""
    for number, (ours, theirs) in enumerate(zip(found, arrays(results), strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"output {number}"
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest, err_msg=f"output {number}")
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"output {number}")


def as_module(model):
    return model if isinstance(model, torch.nn.Module) else Function(model)


def assert_agrees(model, *inputs, others=(), decomposed=False):
    """Through the evaluator, on the example and then on `others`. The result is the imported graph."""
    model = as_module(model)
    source = load(torch.export.export(model, inputs).run_decompositions()) if decomposed else load(model, inputs)
    module = source.graph({})
    module.verify()
    for sample in (inputs, *others):
        assert_same(interpret(module, *arrays(sample)), model(*(x.clone() for x in sample)))
    return module


def assert_compiles(model, *inputs, others=(), target="host", tolerance=1e-4):
    """Through the generated C. The result is the program."""
    model = as_module(model)
    program = ew.compile(model, target, example_inputs=inputs)
    for sample in (inputs, *others):
        with torch.no_grad():
            assert_same(program.run(*arrays(sample)), model(*sample), tolerance)
    return program


def operators_in(module):
    return [op.operator.name if isinstance(op, nn.OperatorOp) else op.name for op in operations(module)]


def saved(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"
