"""MLIR's own tools, as the judge of what a `linalg` file means."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edgewright.frontends import linalg

REPRINTS = {
    "custom": ["--mlir-print-debuginfo"],
    "generic": ["--mlir-print-op-generic"],
    "canonical": ["--canonicalize", "--cse"],
}
_TO_LLVM = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--convert-scf-to-cf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--finalize-memref-to-llvm",
    "--convert-arith-to-llvm",
    "--convert-func-to-llvm",
    "--convert-cf-to-llvm",
    "--reconcile-unrealized-casts",
]
# Debian ships no library of MLIR's helpers, so strided copies are made loops, and results leave through `putchar`.
_COPIES_AS_LOOPS = re.compile(r"memref\.copy (\S+), (\S+) : (memref<.*>) to (memref<.*>)")


def _tool(name, arguments, content):
    if shutil.which(name) is None:
        pytest.skip(f"needs {name}, from Debian's mlir-19-tools")
    done = subprocess.run([name, *arguments], input=content, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[:2000]
    return done.stdout


def mlir_opt(content, *options):
    """Fails unless the file is valid."""
    return _tool("mlir-opt-19", options, content)


def source_of(content):
    content = content.encode() if isinstance(content, str) else content
    return linalg.from_bytes(Path("model.mlir"), content)


def _signature(content):
    generic = mlir_opt(content, "--mlir-print-op-generic", "--mlir-elide-elementsattrs-if-larger=1").decode()
    header = next(line for line in generic.splitlines() if 'sym_name = "main"' in line)
    sides = re.search(r"function_type = \((.*?)\) -> (\(.*?\)|\S+>)", header).groups()
    return [re.findall(r"tensor<[^>]*>", side) for side in sides]


def _parts(kind):
    *sizes, element = kind[len("tensor<") : -1].split("x")
    return (
        tuple(map(int, sizes)),
        element,
        np.dtype(bool if element == "i1" else f"{element[0]}{int(element[1:]) // 8}"),
    )


def _printing(name, kind):
    shape, element, dtype = _parts(kind)
    lines = [f"scf.for %i{d} = %zero to %n{extent} step %one {{" for d, extent in enumerate(shape)]
    lines.append(f"%x = tensor.extract {name}[{', '.join(f'%i{d}' for d in range(len(shape)))}] : {kind}")
    bits, word = ("%bits", "i32") if element == "f32" else ("%x", element)
    lines += ["%bits = arith.bitcast %x : f32 to i32"] * (element == "f32")
    lines.append(f"%wide = arith.{'bitcast' if word == 'i64' else 'extui'} {bits} : {word} to i64")
    for byte in range(dtype.itemsize):
        lines += [
            f"%by{byte} = arith.constant {8 * byte} : i64",
            f"%high{byte} = arith.shrui %wide, %by{byte} : i64",
            f"%low{byte} = arith.trunci %high{byte} : i64 to i32",
            f"%put{byte} = func.call @putchar(%low{byte}) : (i32) -> i32",
        ]
    return ["scf.for %once = %zero to %one step %one {", *lines, "}" * (len(shape) + 1)]


def _literal(array):
    return str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'


def execute(content, *arrays):
    """The results of `main`, by mlir-cpu-runner. Integers come back signed."""
    content = content.encode() if isinstance(content, str) else content
    takes, gives = _signature(content)
    extents = {extent for kind in gives for extent in _parts(kind)[0]}
    lines = ["func.func private @putchar(i32) -> i32", "func.func @entry() {"]
    lines += [f"{name} = arith.constant {n} : index" for name, n in [("%zero", 0), ("%one", 1)]]
    lines += [f"%n{extent} = arith.constant {extent} : index" for extent in extents]
    for n, (array, kind) in enumerate(zip(arrays, takes, strict=True)):
        data = np.asarray(array).view(_parts(kind)[2])
        lines.append(f"%constant{n} = arith.constant dense<{_literal(data) if data.size else ''}> : {kind}")
        lines.append(f"%in{n} = bufferization.alloc_tensor() copy(%constant{n}) : {kind}")
    given = ", ".join(f"%in{n}" for n in range(len(takes)))
    lines.append(f"%out:{len(gives)} = func.call @main({given}) : ({', '.join(takes)}) -> ({', '.join(gives)})")
    lines += [line for n, kind in enumerate(gives) for line in _printing(f"%out#{n}", kind)]
    program, marker, resources = content.partition(b"\n{-#")
    if opening := re.search(rb"^module\b.*\{$", program, re.MULTILINE):  # the harness joins the functions inside
        program = program[: opening.start()] + program[opening.end() : program.rindex(b"}")]
    whole = program + "\n".join(["", *lines, "return }"]).encode() + marker + resources
    buffers = mlir_opt(whole, *_TO_LLVM[:2]).decode()
    buffers = _COPIES_AS_LOOPS.sub(r"linalg.copy ins(\1 : \3) outs(\2 : \4)", buffers)
    lowered = mlir_opt(buffers.encode(), *_TO_LLVM[2:])
    printed, results = _tool("mlir-cpu-runner-19", ["-e", "entry", "--entry-point-result=void"], lowered), []
    for shape, _, dtype in map(_parts, gives):
        size = math.prod(shape) * dtype.itemsize
        results.append(np.frombuffer(printed[:size], dtype).reshape(shape))
        printed = printed[size:]
    assert not printed
    return results
