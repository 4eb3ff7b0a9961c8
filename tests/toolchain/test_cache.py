import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import platformdirs
import pytest

import edgewright as ew
from edgewright.toolchain import cache
from edgewright.toolchain.workshop import workshop
from support.compiled import DIGITS, cli
from support.onnx_models import Live, single_node

FILES = {"a": b"first" * 50, "b/c": b"second"}


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Asks the cache for FILES under a key, and gives how many builds there have been."""
    monkeypatch.setenv("EDGEWRIGHT_CACHE", str(tmp_path / "cache"))
    calls = []

    def ask(key):
        assert cache.cached(key, lambda: calls.append(key) or FILES) == FILES
        return len(calls)

    return ask


def test_each_key_is_built_once(builds):
    assert [builds(key) for key in ("x", "x", "y", "x")] == [1, 1, 2, 2]


def test_a_damaged_entry_is_built_again(builds, tmp_path):
    builds("x")
    (entry,) = (tmp_path / "cache/builds").iterdir()
    whole, rng = entry.read_bytes(), random.Random(0)
    for position in range(len(whole)):
        entry.write_bytes(whole[:position] + bytes([whole[position] ^ rng.randrange(1, 256)]) + whole[position + 1 :])
        builds("x")
    entry.write_bytes(whole[:100])
    assert builds("x") == builds("x") > 100


def test_the_least_recently_used_entries_go_first(builds, tmp_path, monkeypatch):
    builds("old")
    (entry,) = (tmp_path / "cache/builds").iterdir()
    os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "_MAX_BYTES", 2 * entry.stat().st_size)
    assert [builds(key) for key in ("a", "b", "a", "b", "old")] == [2, 3, 3, 3, 4]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    done = cli("run", DIGITS, "-t", "rv32imc", "--json", env={**os.environ, "EDGEWRIGHT_CACHE": str(tmp_path / "file")})
    assert json.loads(done.stdout)["cycles"] > 0


@pytest.mark.parametrize("raises", [False, True])
def test_a_user_with_no_home_gets_no_cache(builds, tmp_path, monkeypatch, raises):
    def homeless(name):
        if raises:
            raise RuntimeError("could not determine the home folder")
        return f"~/.cache/{name}"

    monkeypatch.delenv("EDGEWRIGHT_CACHE")
    monkeypatch.setattr(platformdirs, "user_cache_dir", homeless)
    monkeypatch.chdir(tmp_path)
    assert [builds("x"), builds("x")] == [1, 2] and not list(tmp_path.iterdir())


@pytest.mark.parametrize("swapped", ["folder", "entry"])
def test_files_and_folders_in_each_others_places_are_done_without(builds, tmp_path, swapped):
    builds("x")
    (entry,) = (tmp_path / "cache/builds").iterdir()
    entry.unlink()
    if swapped == "entry":
        entry.mkdir()
    else:
        entry.parent.rmdir()
        entry.parent.touch()
    assert builds("x") == 2


@pytest.mark.slow
def test_the_c_compilers_libraries_are_reused_and_checked(tmp_path, monkeypatch):
    def linked():
        with workshop({"a.c": "volatile float a, b; void _start(void) { a *= b; }"}) as shop:
            shop.cc("-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m", "-O2", "-s", "a.c", "-o", "a")
            built = list(shop.folder.glob("zig-libraries/z/*"))  # what it parses to build them
            return (shop.folder / "a").read_bytes(), bool(built)

    monkeypatch.setenv("EDGEWRIGHT_CACHE", str(tmp_path))
    program, built = linked()
    assert built and linked() == (program, False)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\x13\x05", b"\x13\x06"))
    assert linked() == (program, True)


@pytest.mark.slow
def test_processes_may_share_an_empty_cache(tmp_path):
    environment = {**os.environ, "EDGEWRIGHT_CACHE": str(tmp_path / "a cache é")}
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda _: cli("run", DIGITS, "-t", "cv32e40p", "--json", env=environment).stdout, range(3))
        )
    assert runs[0] == runs[1] == runs[2]
    assert {path.suffix for path in (tmp_path / "a cache é/builds").iterdir()} == {".zip"}


def test_changed_external_weights_are_noticed(tmp_path):
    for value in 1, 2:
        model = single_node("Add", Live((300,)), np.full(300, value, "f4"))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
        assert ew.compile(tmp_path / "m.onnx").run(np.zeros(300, "f4"))[0].tolist() == [value] * 300
