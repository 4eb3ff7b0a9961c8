"""The pool of threads, and calls that run at once."""

import gc
import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgewright as ew
from support.compiled import DIGITS, assert_same, chip
from support.gcc import STRICT, run_with_gcc
from support.images import Network
from support.networks import compiled, reference

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")
NETWORK = Network((1, 40, 36, 8)).conv(32).conv(None, stride=2).conv(48, (1, 1)).pool("MAX", 2, 2).to_bytes()


def threads_now():
    return sum(1 for _ in os.scandir("/proc/self/task"))


@pytest.fixture(scope="module")
def program():
    return compiled(NETWORK, chip("host"), threads=3)


@pytest.mark.parametrize("threads", [1, 3])
def test_calls_from_several_threads_do_not_disturb_each_other(threads):
    program, samples = compiled(NETWORK, chip("host"), threads=threads), [reference(NETWORK, n) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for found, (_, wanted) in zip(pool.map(lambda sample: program.run(*sample[0]), samples * 100), samples * 100):
            assert_same(*found, *wanted)


def test_workers_start_at_the_first_call_and_end_with_the_program():
    inputs, _ = reference(NETWORK)
    gc.collect()
    program, before = compiled(NETWORK, chip("host"), threads=3), threads_now()
    program.run(*inputs)
    assert threads_now() == before + 2
    del program
    gc.collect()
    assert threads_now() == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_without_the_workers(program):
    inputs, (wanted,) = reference(NETWORK)
    program.run(*inputs)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(program.run(*inputs)[0], wanted))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_saved_library_is_clean_under_the_sanitizers(program, tmp_path):
    inputs, wanted = reference(NETWORK)
    assert_same(*run_with_gcc(program, tmp_path, inputs, [*STRICT, "-pthread"]), *wanted)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("setarch"), reason="the sanitizer needs fixed addresses")
def test_no_two_threads_race(program, tmp_path):
    inputs, wanted = reference(NETWORK)
    found = run_with_gcc(program, tmp_path, inputs, ["-O1", "-fsanitize=thread"], under=["setarch", "-R"])
    assert_same(*found, *wanted)


@pytest.mark.parametrize(("target", "threads"), [("rv32imc", 2), ("c", 2), ("host", 0), ("host", 65), ("host", "2")])
def test_threads_are_refused_where_they_mean_nothing(target, threads):
    with pytest.raises(ew.EdgewrightError, match="threads"):
        ew.compile(DIGITS, target, threads=threads)
