"""Importing JAX functions and written StableHLO, and comparing with JAX or the specification's interpreter."""

import functools

import numpy as np
import pytest

from edgewright.checking.stablehlo_reference import trace
from edgewright.frontends.source import NOTHING
from edgewright.frontends.stablehlo import from_bytes, normalise
from edgewright.frontends.stablehlo.importer import import_model
from edgewright.frontends.stablehlo.syntax import parse
from edgewright.ir.interpret import interpret

jax = pytest.importorskip("jax")
context = functools.cache(normalise.new_context)


def graph_of(text, shapes=None, given=NOTHING):
    """For trusted text: jaxlib runs in this process, which saves starting one for each case."""
    generic = normalise.generic_form(text.encode(), context()).decode()
    return import_model("model", parse("model", generic), 0, shapes or {}, given)


def text_of(function, *inputs):
    return jax.jit(function, keep_unused=True).lower(*inputs).as_text()


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype)


def assert_all_close(found, wanted):
    for number, (got, want) in enumerate(zip(found, map(np.asarray, wanted), strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"output {number}"
        if want.dtype.kind == "f":
            largest = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
            np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * largest, err_msg=f"output {number}")
        else:
            np.testing.assert_array_equal(got, want, err_msg=f"output {number}")


def jax_results(function, *inputs):
    """Unoptimised, as that compiles several times faster."""
    options = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    return jax.tree.leaves(jax.jit(function, compiler_options=options)(*inputs))


def assert_agrees_with_jax(function, *inputs):
    module = graph_of(text_of(function, *inputs))
    assert_all_close(interpret(module, *inputs), jax_results(function, *inputs))
    return module


def spec_results(text, *inputs):
    """From StableHLO's own reference interpreter."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    with context(), ir.Location.unknown():
        arguments = [ir.DenseElementsAttr.get(np.array(x, order="C"), signless=x.dtype.kind != "u") for x in inputs]
        return [np.array(result) for result in stablehlo.eval_module(ir.Module.parse(text), arguments)]


def xla_results(text, *inputs):
    source = from_bytes("model", text.encode())
    vars(source)["text"] = text
    return trace(source, inputs, [])[1]


def assert_agrees_with_spec(text, *inputs):
    assert_all_close(interpret(graph_of(text), *inputs), spec_results(text, *inputs))


def tensor(array):
    element = {"b": "i1", "f": "f32", "i": f"i{8 * array.itemsize}", "u": f"ui{8 * array.itemsize}"}[array.dtype.kind]
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def main(inputs, types, *lines, returned="%y"):
    """The text of a function of %x0, %x1, …, followed by its inputs."""
    arguments = ", ".join(f"%x{n}: {tensor(x)}" for n, x in enumerate(inputs))
    text = "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *lines, f"return {returned} : {types}", "}"])
    return text, *inputs
