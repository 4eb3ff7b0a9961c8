"""What XLA's compiler for the CPU computes for StableHLO, tensor by tensor."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewright.errors import EdgewrightError
from edgewright.frontends.stablehlo import StablehloSource, normalise
from edgewright.ir.elements import Array

_OF_THE_OLD_INTERFACE = (
    *("arg_attrs", "res_attrs", "mhlo.input_output_alias", "mhlo.xla_entry_computation_result_layout"),
    *("mhlo.xla_entry_computation_result_tiles", "mhlo.xla_entry_computation_parameter_layouts"),
    *("mhlo.xla_entry_computation_parameter_tiles", "mhlo.use_auto_spmd_partitioning", "mhlo.is_dynamic"),
)


def trace(
    source: StablehloSource, inputs: Sequence[Array], keys: Sequence[str]
) -> tuple[str, list[Array], dict[str, Array]]:
    """The runtime's name, the model's outputs, and the tensors named by `keys`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")  # as JAX does: without it, XLA logs its start
    from jaxlib.version import __version__

    runtime = f"XLA of jaxlib {__version__}"
    try:
        executable = _executable(source, tuple(array.shape for array in inputs), tuple(keys))
        found = list(map(np.array, _run(executable, _on_device(inputs))))
    except Exception as problem:  # its errors have no other common base
        reason = " ".join(str(problem).split())[:400]
        raise EdgewrightError(
            f"{runtime} cannot run {source.name}, so there is nothing to compare with ({reason}): "
            "upgrade jaxlib, or export the model in a form that it runs"
        ) from None
    count = len(found) - len(keys)
    return runtime, found[:count], dict(zip(keys, found[count:]))


@functools.cache
def _client() -> Any:
    from jaxlib import xla_client

    return xla_client.make_cpu_client(asynchronous=False)


def _compiled(module: bytes) -> Any:
    from jaxlib import xla_client

    devices = xla_client.DeviceList(tuple(_client().devices()[:1]))
    return _client().compile_and_load(module, devices, xla_client.CompileOptions())


def _run(executable: Any, arguments: Sequence[Any]) -> list[Any]:
    return [shards[0] for shards in executable.execute_sharded(arguments).disassemble_into_single_device_arrays()]


def _on_device(inputs: Sequence[Array]) -> list[Any]:
    """Without JAX itself, jaxlib has no call that takes an array. But a program can return one."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    with normalise.new_context(), ir.Location.unknown():
        module = ir.Module.create()
        values = [ir.DenseElementsAttr.get(np.array(x, order="C"), signless=x.dtype.kind != "u") for x in inputs]
        with ir.InsertionPoint(module.body):
            main = func.FuncOp("main", ([], [value.type for value in values]))
        with ir.InsertionPoint(main.add_entry_block()):
            func.ReturnOp(list(map(stablehlo.constant, values)))
        return _run(_compiled(module.operation.get_asm(binary=True)), [])


@functools.lru_cache(maxsize=1)  # one serves every sample
def _executable(source: StablehloSource, shapes: tuple[tuple[int, ...], ...], keys: tuple[str, ...]) -> Any:
    """A key is the position of an operation in the entry function, and of one of its results."""
    from jaxlib import _jax
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func

    with normalise.new_context(), ir.Location.unknown():
        module = ir.Module.parse(source.text)
        functions = {op.name.value: op for op in module.body if isinstance(op, func.FuncOp)}
        public = (op for op in functions.values() if op.sym_visibility is None or op.sym_visibility.value == "public")
        entry = functions["main"] if "main" in functions else next(public)
        *ops, ending = entry.entry_block.operations
        wanted = [ops[int(key.partition(".")[0])].results[int(key.partition(".")[2])] for key in keys]
        with ir.InsertionPoint(ending):
            results = [*(leaf for value in ending.operands for leaf in _leaves(value)), *wanted]
            func.ReturnOp(results)
        ending.erase()
        _bind(entry, shapes, source.platform)
        signature = ir.FunctionType.get([x.type for x in entry.entry_block.arguments], [x.type for x in results])
        entry.attributes["function_type"] = ir.TypeAttr.get(signature)
        entry.attributes["sym_name"] = ir.StringAttr.get("main")
        for holder in entry, module.operation:
            for name in (name for name in _OF_THE_OLD_INTERFACE if name in holder.attributes):
                del holder.attributes[name]
        if "!quant." in source.text:
            normalise.run_passes(module, "func.func(stablehlo-legalize-quant-to-math,chlo-legalize-to-stablehlo)")
        text = module.operation.get_asm(binary=True)
    free = b"?x" in text
    return _compiled(_jax.mlir.refine_polymorphic_shapes(text, validate_static_shapes=False) if free else text)


def _leaves(value: Any) -> list[Any]:
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    if not isinstance(value.type, ir.TupleType):
        return [value] * isinstance(value.type, ir.ShapedType)
    return [leaf for n in range(value.type.num_types) for leaf in _leaves(stablehlo.get_tuple_element(value, n))]


def _bind(entry: Any, shapes: Sequence[tuple[int, ...]], platform: int) -> None:
    """Gives the function the program's own inputs: tensors of fixed shapes."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    block, remaining = entry.entry_block, iter(shapes)

    def made(kind: Any) -> Any:
        if isinstance(kind, ir.TupleType):
            return stablehlo.tuple([made(kind.get_type(n)) for n in range(kind.num_types)])
        if not isinstance(kind, ir.ShapedType):
            return stablehlo.create_token()
        fixed = block.add_argument(ir.RankedTensorType.get(next(remaining), kind.element_type), ir.Location.unknown())
        return fixed if fixed.type == kind else stablehlo.convert(kind, fixed)

    old = list(block.arguments)
    facts = list(entry.attributes["arg_attrs"]) if "arg_attrs" in entry.attributes else [""] * len(old)
    with ir.InsertionPoint.at_block_begin(block):
        for argument, fact in zip(old, facts):
            if '"_platform_index"' in str(fact):
                number = ir.IntegerAttr.get(argument.type.element_type, platform)
                argument.replace_all_uses_with(
                    stablehlo.constant(ir.DenseElementsAttr.get_splat(argument.type, number))
                )
            else:
                argument.replace_all_uses_with(made(argument.type))
    for _ in old:
        block.erase_argument(0)
