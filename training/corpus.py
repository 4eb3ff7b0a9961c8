"""Programs, and their simulated runs. Each is kept as optimised IR with its counts, so features can change."""

import json
import re
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import count, product
from pathlib import Path

import edgewright as ew
from edgewright.errors import SimulationError
from edgewright.firmware.building import Build
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.offloading.designs import Call, Design, NoCircuit
from edgewright.firmware.offloading.features import features
from edgewright.firmware.offloading.reading import as_written, optimised
from edgewright.firmware.offloading.simulating import simulated
from edgewright.toolchain.cache import cache_folder
from edgewright.toolchain.zig import identity

CORE, PROGRAMS = "rv32imc", 12_000
CSMITH = (
    "--no-volatiles --no-volatile-pointers --no-argc --nomain --no-checksum --concise "
    "--max-funcs 4 --max-block-depth 4 --max-expr-complexity 6 --max-array-dim 2"
)
TYPES, SIZES = ("int8_t", "int16_t", "int32_t", "float"), (6, 12, 24, 48)
KERNELS = Path(__file__).with_name("kernels.c")


@cache
def _build(*options: str) -> Build:
    return Build(ew.target(CORE), "2", ("-w", "-I/usr/include/csmith", *options))


@cache
def _folder() -> Path:
    return cache_folder() / f"offload-{zlib.crc32(repr((ew.target(CORE).fingerprint, identity())).encode()):08x}"


def _kept(key: str, make) -> dict | None:
    path = _folder() / key
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_bytes(zlib.compress(json.dumps(make()).encode()))
        path.with_suffix(".part").replace(path)
    return json.loads(zlib.decompress(path.read_bytes()))


def _run(text: str, name: str, call: Call) -> dict | None:
    """None for a program that has no circuit, or does not end."""
    try:
        run = simulated(_build(), Design(Module(text), name, call))
    except (NoCircuit, SimulationError):
        return None
    return {"ir": text, "cycles": run.cycles, "blocks": [[*block, runs] for block, runs in run.blocks.items()]}


def _labelled(run: dict, name: str, call: Call) -> dict:
    design = Design(Module(run["ir"]), name, call)
    cycles = design.cycles({(function, block): runs for function, block, runs in run["blocks"]})
    return {"speed_up": run["cycles"] / cycles, "cycles": run["cycles"], "features": features(design)}


def random_program(seed: int) -> dict | None:
    def make() -> dict | None:
        with tempfile.TemporaryDirectory() as folder:
            text = subprocess.check_output(["csmith", "-s", str(seed), *CSMITH.split()], cwd=folder, text=True)
            # With its variables static, the compiler would know their values, and fold most of the program away.
            (path := Path(folder, "random.c")).write_text(
                re.sub(r"(?m)^static (?=[^(\n]*\b(g_\d+|func_1\())", "", text)
            )
            return _run(optimised(as_written(_build(), [path], "-g0"), ["@func_1"]).text, "@func_1", Call())

    return (run := _kept(f"csmith-{zlib.crc32(CSMITH.encode())}-{seed}", make)) and _labelled(run, "@func_1", Call())


def random_programs(wanted: int, workers: int | None = None) -> Iterator[dict]:
    """With the first seeds whose programs end."""
    seeds = count(1)
    with ProcessPoolExecutor(workers) as pool:
        while wanted:
            for row in filter(None, pool.map(random_program, [next(seeds) for _ in range(wanted)], chunksize=10)):
                wanted -= 1
                yield row


def split(rows):
    """Those to train on, and the last 15%."""
    return rows[: len(rows) * 85 // 100], rows[len(rows) * 85 // 100 :]


def _variant(kind: str, size: int) -> list[dict]:
    written = as_written(_build(), [KERNELS], f"-DT={kind}", f"-DN={size}", "-g0")
    module, call = optimised(written, written.definitions), Call({"n": size})
    key = zlib.crc32(module.text.encode())
    runs = {
        name: _kept(f"{name[1:]}-{key}", lambda own=name: _run(module.text, own, call)) for name in module.definitions
    }
    return [{"kernel": name[1:], **_labelled(run, name, call)} for name, run in runs.items() if run]


def kernels() -> list[dict]:
    with ProcessPoolExecutor() as pool:
        return [row for rows in pool.map(_variant, *zip(*product(TYPES, SIZES))) for row in rows]
