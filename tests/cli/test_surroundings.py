"""Full disks, closed pipes, signals, odd paths and other processes."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.errors import ToolchainError
from edgewright.files import write_files
from edgewright.toolchain.compilers import Compiler
from edgewright.toolchain.native import build_library, load_library
from edgewright.toolchain.workshop import workshop
from support.compiled import DIGITS, cli
from support.trained import dense, normal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, /dev/full and any bytes in names")
ODD = os.fsdecode(b"-a b'\"$x;:\\[y]\xc3\xa9\xff")
COMMAND = Path(sys.executable).with_name("edgewright")
ROUTINES = """\
unsigned pick(unsigned s, unsigned a, unsigned b) { return s ? a * b : b; }
void mix(unsigned x[3]) { x[0] ^= x[1] & x[2]; }
int main(int count, char **words) { return count > 1; }
"""
_VERB = """\
import os, signal, sys, time
from pathlib import Path
from edgewright.cli import process
from edgewright.files import write_files
for number in signal.SIGINT, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)
{before}
process.run_and_exit(lambda: exec({body!r}, globals()))
"""


def verb(folder, body, redirect="", before="", **options):
    """Runs `body` as the command line runs a verb."""
    command = ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-c", _VERB.format(body=body, before=before)]
    environment = {**os.environ, "TMPDIR": str(folder)}
    done = subprocess.run(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, timeout=30, **options
    )
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
    return done


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("redirect", "status"), [(">/dev/full", 2), ("2>/dev/full", 0), (">&- 2>&-", 0)])
def test_files_are_written_though_nothing_can_be_printed(tmp_path, redirect, status):
    body = "print('x' * 99999); print('note', file=sys.stderr); sys.stderr.isatty(); write_files('.', {'a': b'new'})"
    done = verb(tmp_path, body, redirect, stdout=subprocess.DEVNULL)
    assert done.returncode == status and contents(tmp_path) == {"a": b"new"}
    assert ("cannot write to standard output (No space" in done.stderr) == bool(status)


@pytest.mark.parametrize(("verdict", "status"), [(0, 141), (1, 1)])
def test_a_closed_pipe_is_quiet_and_not_taken_for_a_verdict(tmp_path, verdict, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = verb(tmp_path, f"print('x' * 99999); sys.exit({verdict})", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, "")


def test_any_refusal_by_the_system_gets_a_sentence(tmp_path):
    done = verb(tmp_path, "open('absent/a', 'w')")
    assert done.returncode == 2 and "cannot use absent/a (No such file or directory): check" in done.stderr


def test_a_full_disk_leaves_the_old_files(tmp_path):
    write_files(tmp_path, old := {"a": b"old", "b": b"old"})
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    done = verb(tmp_path, f"{limit}; write_files('.', dict(a=b'new', b=bytes(999)))")
    assert done.returncode == 2 and "free some space" in done.stderr and contents(tmp_path) == old


@pytest.mark.parametrize("script", ["echo error: NoSpaceLeft >&2; exit 1", "kill -XFSZ $$"])
def test_a_compiler_that_lacks_room_does_not_blame_the_source(script):
    with (
        pytest.raises(ToolchainError, match="free some space, or set TMPDIR"),
        workshop({}, Compiler("gcc", ("sh", "-c", script))) as shop,
    ):
        shop.cc()


@pytest.mark.parametrize(
    ("name", "step"),
    [("SIGINT", "replace"), ("SIGTERM", "replace"), ("SIGHUP", "write_bytes"), ("SIGKILL", "write_bytes")],
)
def test_a_signal_in_mid_write_leaves_the_old_files(tmp_path, name, step):
    write_files(tmp_path, old := {"a": b"old", "board/b": b"old"})
    hook = f"real = Path.{step}; Path.{step} = lambda *given: (real(*given), signal.raise_signal(signal.{name}))"
    done = verb(tmp_path, "write_files('.', {'a': b'new', 'board/b': b'new'})", before=hook)
    if name == "SIGKILL":
        assert contents(tmp_path).items() > old.items()
        write_files(tmp_path, old)
    else:
        assert done.returncode == 128 + getattr(signal, name)
    assert contents(tmp_path) == old


def test_a_signal_stops_the_c_compiler_and_clears_its_folder(tmp_path):
    body = """\
from edgewright.toolchain.workshop import Compiler, workshop
with workshop({'a.c': ''}, Compiler('gcc', ('sh', '-c', f'kill {os.getpid()}; exec sleep 20'))) as shop:
    shop.compile(['a.c'], [])"""
    assert verb(tmp_path, body).returncode == 143 and not list(tmp_path.iterdir())


def test_a_signal_ends_a_long_call_into_c(tmp_path):
    body = "import ctypes; ctypes.CDLL(None).system(b'kill %d; exec sleep 3 2>&-' % os.getpid())"
    done = verb(tmp_path, f"try: {body}\nfinally: Path('returned').touch()", before="process._GRACE_SECONDS = 0")
    assert done.returncode == 143 and not contents(tmp_path)


def test_a_hangup_is_ignored_under_nohup(tmp_path):
    done = verb(tmp_path, "signal.raise_signal(signal.SIGHUP)", before="signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    assert done.returncode == 0


@pytest.fixture
def odd(tmp_path):
    (tmp_path / ODD).mkdir()
    return tmp_path / ODD


def test_code_is_built_and_loaded_in_an_odd_temporary_folder(odd, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    assert load_library(build_library({"a.c": "int f(void) { return 7; }"}), "int f(void);")[1].f() == 7


@pytest.mark.parametrize("name", ["plain", ODD])
def test_a_source_at_an_odd_path_finds_its_headers_and_is_named_in_errors(odd, name):
    write_files(odd, {f"{name}.c": b'#include "a.h"\n#include <b.h>\nint c = A + B;', "a.h": b"", "in/b.h": b""})
    arguments = f"-I{odd}/in", "-DA=1", "-S", f"{odd}/{name}.c", "-o", "a.s"
    with workshop({}) as shop:
        shop.cc("-DB=1", *arguments)
        with pytest.raises(ToolchainError) as raised:
            shop.cc(*arguments)
    assert f"{odd}/{name}.c:3" in str(raised.value)


def test_a_program_is_saved_at_an_odd_path(odd, tmp_path):
    program = ew.compile(shutil.copy(DIGITS, odd / f"{ODD}.onnx"))
    for folder in odd / ODD, tmp_path / "plain":
        program.save(folder)
    assert contents(odd / ODD) == contents(tmp_path / "plain")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "compile @.onnx -t @.py --selftest -o @out",
        "run @.onnx -o @out.npz",
        "report @.onnx -t @.py -o @out.html --trace @.json",
        "opt @.onnx -t @.py -o @out.mlir",
        "export @.onnx --format linalg -o @out.mlir",
        "export @.onnx --format layers -o @out",
        "quantize @float.onnx --data @.npy --workers 0 -o @out.onnx",
        "watermark @float.onnx --data @.npy --key @.key --min-quality 10 -o @out.onnx",
        "firmware harden @.c --function pick --secret s -o @out.s",
        "firmware mask @.c --function mix --traces 0 -o @out.c",
        "firmware trim @.c --command p -o @out.o",
    ],
)
def test_each_verb_takes_odd_paths_in_an_ascii_locale(odd, line):
    inputs = {
        ".onnx": DIGITS.read_bytes(),
        "float.onnx": dense(normal(16, 192), normal(192, 192), normal(192, 8)).SerializeToString(),
        ".py": Path(ew.__file__).with_name("targets").joinpath("rv32imc.py").read_bytes() + "# é\n".encode(),
        ".c": f"/* é */ {ROUTINES}".encode(),
    }
    write_files(odd, {ODD + ending: content for ending, content in inputs.items()})
    np.save(odd / f"{ODD}.npy", normal(200, 16))
    ascii_only = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = {**os.environ, **ascii_only, "TMPDIR": str(odd), "EDGEWRIGHT_CACHE": str(odd / "cache")}
    cli(*(word.replace("@", f"./{ODD}") for word in line.split()), cwd=odd, env=environment)
    assert len(list(odd.glob("*out*"))) == 1 and not list(odd.glob("*edgewright-*"))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_compile_that_is_stopped_can_be_run_again(tmp_path, number):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "EDGEWRIGHT_CACHE": str(tmp_path / "cache")}
    arguments = "compile", DIGITS, "-t", "rv32imc", "-o", tmp_path / "out"
    with subprocess.Popen([COMMAND, *arguments], env=environment, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not any(path.joinpath("zig").exists() for path in tmp_path.iterdir()):
            time.sleep(0.005)
        child.send_signal(number)
        assert "Traceback" not in child.communicate(timeout=30)[1]
    assert child.returncode in (128 + number, -number) and not (tmp_path / "out").exists()
    assert number == signal.SIGKILL or not list(tmp_path.glob("edgewright-*"))
    cli(*arguments, env=environment)
    ew.compile(DIGITS, "rv32imc").save(tmp_path / "calm")
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


@pytest.mark.slow
def test_compiles_into_one_folder_leave_one_whole_library(tmp_path):
    environment, targets = {**os.environ, "EDGEWRIGHT_CACHE": str(tmp_path / "cache")}, ["rv32imc", "cv32e40p"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda t: cli("compile", DIGITS, "-t", t, "-o", tmp_path / "out", env=environment), targets * 2))
    for target in targets:
        ew.compile(DIGITS, target).save(tmp_path / target)
    assert contents(tmp_path / "out") in [contents(tmp_path / target) for target in targets]
