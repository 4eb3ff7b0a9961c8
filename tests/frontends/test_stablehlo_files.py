"""Every form of StableHLO, the names and shapes of its interface, and what is refused."""

import subprocess
import sys

import numpy as np
import pytest

import edgewright as ew
from edgewright import frontends, kernels
from edgewright.frontends.source import Given
from edgewright.frontends.stablehlo import reading
from edgewright.ir.graph import interface, module_fact
from edgewright.ir.interpret import interpret
from support.stablehlo_checks import assert_all_close, floats, graph_of, jax, jax_results, main, text_of

jnp, lax = jax.numpy, jax.lax
X, W, M = floats(3, 4), floats(4, 30), "tensor<3x4xf32>"
slow = pytest.mark.slow


def layer(x):
    return jax.scipy.special.erf(x @ W), lax.top_k(x, 2)[1]


def lowered():
    return jax.jit(layer).lower(X)


def exported(function=layer, *patterns):
    scope = jax.export.SymbolicScope()
    shapes = [jax.export.symbolic_shape(pattern, scope=scope) for pattern in patterns] or [X.shape]
    return jax.export.export(jax.jit(function))(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))


def printed(**options):
    return lowered().compiler_ir().operation.get_asm(binary=True, **options)


def bytecode():
    from jax.interpreters.mlir import module_to_bytecode

    return module_to_bytecode(lowered().compiler_ir())


def loaded(tmp_path, content):
    (path := tmp_path / "model").write_bytes(content)
    return frontends.load(path)


def names(module):
    return [[name for name, _ in side] for side in interface(module)]


FORMS = {
    "text": printed,
    "generic text": lambda: b"\xef\xbb\xbf// a comment\n" + printed(print_generic_op_form=True, enable_debug_info=True),
    "bytecode": bytecode,
    "portable artifact": lambda: exported().mlir_module_serialized,
    "serialised export": lambda: bytes(exported().serialize()),
    "XLA's module": lambda: lowered().compiler_ir("hlo").as_serialized_hlo_module_proto(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_told_by_its_content(tmp_path, form):
    assert_all_close(interpret(loaded(tmp_path, FORMS[form]()).graph({}), X), jax_results(layer, X))


def test_the_interface_has_jaxs_names():
    def function(state, x):
        return {"next": state["h"][0] + x, "both": (x, -x)}

    module = frontends.load(jax.jit(function).lower({"h": [X]}, X)).graph({})
    assert names(module) == [["state_h_0", "x"], ["both_0", "both_1", "next"]]
    assert names(graph_of(text_of(lambda a, b: (b, a), X, X))) == [["arg0", "arg1"], ["result_0", "result_1"]]


def test_free_sizes_are_bound_or_named():
    def function(x, y):
        mixed = jnp.pad(x, ((1, 0), (0, 0)))[::2].cumsum(1).reshape(-1)
        return mixed + jnp.arange(mixed.size), y[1:] * x.shape[0], lax.top_k(x, x.shape[1] - 1)[0], jnp.sort(y)

    text = exported(function, "b, n + 1", "2 * b").mlir_module()
    y = floats(6)
    assert_all_close(interpret(graph_of(text, {"x": (3, 4), "y": (6,)}), X, y), jax_results(function, X, y))
    with pytest.raises(ew.EdgewrightError, match=r"input 'x' has free dimensions .* --shape x=NxN"):
        graph_of(text)
    with pytest.raises(ew.EdgewrightError, match=r"refuses these shapes.*\(= 5\).*'2\*b'"):
        graph_of(text, {"x": (3, 4), "y": (5,)})
    assert interpret(graph_of(exported(layer, "b, 4").mlir_module()), X[:1])[0].shape == (1, 30)


def test_an_input_that_decides_a_shape_must_be_a_constant():
    text, _, shape = main(
        [X, np.array([2, 6], np.int32)],
        "tensor<?x?xf32>",
        f"%y = stablehlo.dynamic_reshape %x0, %x1 : ({M}, tensor<2xi32>) -> tensor<?x?xf32>",
    )
    with pytest.raises(ew.NeedsConstant) as caught:
        graph_of(text)
    assert caught.value.inputs == ("arg1",)
    assert_all_close(interpret(graph_of(text, given=Given({"arg1": shape})), X), [X.reshape(2, 6)])


def test_weights_that_arrive_as_arguments_are_pointed_out_and_can_be_fixed():
    text, rows = text_of(lambda x, *rows: x * sum(rows), X, *floats(5, 4)), floats(5, 4)
    assert "has 6 inputs" in module_fact(graph_of(text), "notes", ())[0]
    module = graph_of(text, given=Given({f"arg{n + 1}": row for n, row in enumerate(rows)}))
    assert not module_fact(module, "notes", ())
    assert_all_close(interpret(module, X), [X * rows.sum(0)])


def test_weights_may_be_a_resource():
    text, _ = main([X], M, f"%w = stablehlo.constant dense_resource<w> : {M}", f"%y = stablehlo.add %x0, %w : {M}")
    text += f'\n{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{(2 * X).tobytes().hex()}" }} }} #-}}'
    assert_all_close(interpret(graph_of(text), X), [3 * X])


def test_a_size_may_depend_on_data():
    bounded = "tensor<?x4xf32, #stablehlo.bounds<3, ?>>"
    text, *inputs = main(
        [X, np.array(2, np.int32)],
        bounded,
        f"%s = stablehlo.set_dimension_size %x0, %x1, dim = 0 : ({M}, tensor<i32>) -> {bounded}",
        f"%y = stablehlo.negate %s : {bounded}",
    )
    assert_all_close(interpret(graph_of(text), *inputs), [-X[:2]])


def test_a_user_may_define_a_custom_call():
    def scale(y, x, gain):
        i, j = map(kernels.axis, x.shape)
        y[i, j] = x[i, j] * gain

    call = "%y = stablehlo.custom_call @scale(%x0) {api_version = 4 : i32, backend_config = {gain = 2.5 : f32}}"
    text, _ = main([X], M, f"{call} : ({M}) -> {M}")
    assert_all_close(interpret(graph_of(text, given=Given(operators={"scale": scale})), X), [2.5 * X])
    with pytest.raises(ew.EdgewrightError, match=r"'scale' is not supported.*operators="):
        graph_of(text)


def called(count, calls):
    lines = [f"func.func private @f0(%x: {M}) -> {M} {{ return %x : {M} }}"]
    for n in range(1, count):
        each = " ".join(f"%y{k} = call @f{n - 1}(%x) : ({M}) -> {M}" for k in range(calls))
        lines.append(f"func.func private @f{n}(%x: {M}) -> {M} {{ {each} return %y0 : {M} }}")
    return "\n".join([*lines, main([X], M, f"%y = call @f{count - 1}(%x0) : ({M}) -> {M}")[0]])


def only(*lines, result=M):
    return lambda: main([X], result, *lines)[0]


HUGE = "tensor<99999x99999xf32>"
REFUSED = {
    "elided when the model was printed.*bytecode": lambda: printed(large_elements_limit=9).decode(),
    r"(?s)stablehlo.rng_bit_generator \('rng_bit_generator:3'\).*acme.blend": only(
        "%k = stablehlo.constant dense<0> : tensor<2xui64>",
        "%s, %b = stablehlo.rng_bit_generator %k, algorithm = DEFAULT",
        ": (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)",
        f'%y = "acme.blend"(%x0) : ({M}) -> {M}',
    ),
    "the attribute 'saturate'": only(f"%y = stablehlo.abs %x0 {{saturate}} : {M}"),
    "lapack_.*platforms=": lambda: text_of(jnp.linalg.inv, X[:, :3]),
    "calls back into Python": lambda: text_of(lambda x: jax.debug.print("{}", x) or x, X),
    "output .*cannot be complex": lambda: text_of(jnp.fft.fft, X),
    "stablehlo.sort .*on complex numbers": lambda: text_of(lambda x: jnp.sort(x * 1j).real, X),
    "input .*bfloat16": lambda: text_of(jnp.sin, X.astype(jnp.bfloat16)),
    "or recursive": only(f"%y = call @main(%x0) : ({M}) -> {M}"),
    "its calls make more than": lambda: called(40, 2),
    "nested more than": lambda: called(100, 1),
    "elements": only(f"%y = stablehlo.iota dim = 0 : {HUGE}", result=HUGE),
    "no function `main`": lambda: "module {}",
    "MLIR that StableHLO does not": only("cf.br ^next", "^next:", f"%y = stablehlo.abs %x0 : {M}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(message):
    with pytest.raises(ew.EdgewrightError, match=message):
        graph_of(REFUSED[message]())


def test_a_function_that_is_not_lowered_gets_the_lines_that_do_it():
    with pytest.raises(ew.EdgewrightError, match=r"\.lower\(example\)"):
        ew.compile(jax.jit(layer))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda: printed().replace(b"stablehlo.dot_general", b"stablehlo.dot_genera"), "line 4.*dot_genera"),
        (lambda: b"module attributes {a.b = " + b"[" * 500_000, "gave up"),  # it overflows the parser's stack
        pytest.param(lambda: bytecode()[:-40], "cut short", marks=slow),
        pytest.param(lambda: bytes(exported().serialize())[:-400], "cut short", marks=slow),
    ],
)
def test_a_damaged_file_is_an_error(tmp_path, content, reason):
    with pytest.raises(ew.EdgewrightError, match=reason):
        loaded(tmp_path, content()).graph({})


@slow
@pytest.mark.parametrize("form", ["bytecode", "portable artifact", "generic text", "XLA's module"])
def test_changed_bytes_give_a_graph_or_an_error(tmp_path, form):
    content, random, refused = FORMS[form](), np.random.default_rng(0), 0
    for _ in range(20):
        damaged = bytearray(content)
        damaged[random.integers(30, len(content))] = random.integers(256)
        try:
            loaded(tmp_path, damaged).graph({})
        except ew.EdgewrightError:
            refused += 1
    assert refused


def test_a_parser_that_does_not_finish_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SECONDS", 0.01)
    with pytest.raises(ew.EdgewrightError, match="still not parsed"):
        loaded(tmp_path, printed()).graph({})


def test_without_jaxlib_the_table_loads_and_a_model_gets_the_install_command(tmp_path):
    (path := tmp_path / "model.mlir").write_bytes(printed())
    script = f"""import sys; sys.modules["jaxlib"] = None
from edgewright.frontends import load
from edgewright.frontends.stablehlo.operators import CONVERTERS
print("stablehlo.while" in CONVERTERS)
load({str(path)!r}).graph({{}})"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert 'ToolchainError: reading StableHLO needs jaxlib: run `pip install ".[stablehlo]"`' in done.stderr


def test_a_jitted_function_takes_examples_and_an_output_may_be_named_like_an_input():
    function = jax.jit(lambda x, h: {"h": x - 2 * h})
    module = frontends.load(function, (X, X)).graph({})
    assert [name for name, _ in interface(module)[1]] == ["h_out"]
    assert_all_close(interpret(module, X, 2 * X), [-3 * X])
    with pytest.raises(ew.EdgewrightError, match="runs on example_inputs"):
        frontends.load(function, (X, W))


def test_checking_prints_none_of_xlas_log(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    (path := tmp_path / "model.mlir").write_text(jax.jit(jnp.tanh).lower(X).as_text())
    done = subprocess.run(
        [sys.executable, "-c", "from edgewright.cli import main; raise SystemExit(main())", "check", path],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and ".cc:" not in done.stderr
