"""Writing follows links, keeps what is not a plain file, and on failure takes back only its own work."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import edgewright as ew
from edgewright import files, frontends
from edgewright.errors import InputError
from edgewright.files import require_not_read, write_files, write_secret
from support.compiled import DIGITS

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@posix
@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_written_through(tmp_path, exists):
    if exists:
        (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "link").symlink_to("real")
    write_files(tmp_path, {"link": b"new"})
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"
    assert listing(tmp_path) == ["link", "real"]


@posix
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:  # noqa: PTH123
        write_files(tmp_path, {"pipe": b"through", "plain": b""})
        assert reader.read() == b"through"
    assert (tmp_path / "pipe").is_fifo() and listing(tmp_path) == ["pipe", "plain"]


@posix
def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="cannot write"):
        write_files(tmp_path, {"first": b"", "loop": b""})
    assert listing(tmp_path) == ["loop"]


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
@pytest.mark.parametrize("neighbour", [False, True])
def test_a_failure_removes_only_what_was_made(tmp_path, monkeypatch, step, neighbour):
    real, calls = getattr(Path, step), []

    def fails_the_second_time(*arguments):
        calls.append(real(*arguments) if not calls else None)
        if len(calls) == 2:
            if neighbour:
                (tmp_path / "new/theirs").touch()
            raise OSError(0, "the disk is full")

    monkeypatch.setattr(Path, step, fails_the_second_time)
    with pytest.raises(InputError, match="the disk is full"):
        write_files(tmp_path / "new/ours", {"a": b"", "board/b": b""})
    assert listing(tmp_path) == ["new", "new/theirs"] * neighbour


@posix
@pytest.mark.parametrize("problem", [OSError(0, "a bad disk"), KeyboardInterrupt()])
def test_a_failure_between_renames_puts_the_old_files_back(tmp_path, monkeypatch, problem):
    write_files(tmp_path, {"a": b"old", "c": b"old"})
    real = Path.replace

    def fails_at_the_last(path, place):
        if place.name == "c" and path.read_bytes() == b"new":
            raise problem
        real(path, place)

    monkeypatch.setattr(Path, "replace", fails_at_the_last)
    with pytest.raises((InputError, KeyboardInterrupt)):
        write_files(tmp_path, dict.fromkeys("abc", b"new"))
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old", "c": b"old"}


@posix
def test_two_writers_do_not_mix_their_files(tmp_path, monkeypatch):
    real, begun, names = Path.replace, threading.Event(), ["a", "b", "board/c"]

    def slow_for_the_first(path, place):
        real(path, place)
        if not begun.is_set():
            begun.set()
            time.sleep(0.2)

    monkeypatch.setattr(Path, "replace", slow_for_the_first)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(write_files, tmp_path, dict.fromkeys(names, b"first"))
        assert begun.wait(30)
        write_files(tmp_path, dict.fromkeys(names, b"second"))
        first.result()
    assert [(tmp_path / name).read_bytes() for name in names] == [b"second"] * 3


@posix
def test_a_lock_that_is_never_given_up_does_not_hang_a_writer(tmp_path, monkeypatch):
    import fcntl

    monkeypatch.setattr(files, "_LOCK_SECONDS", 0.05)
    (theirs := tmp_path / f".edgewright-{'0' * 32}").touch()
    fcntl.flock(handle := os.open(tmp_path, os.O_RDONLY), fcntl.LOCK_EX)
    write_files(tmp_path, {"a": b""})
    os.close(handle)
    assert listing(tmp_path) == [theirs.name, "a"]


def test_a_secret_never_replaces_another(tmp_path):
    write_secret(tmp_path / "key", b"first")
    with pytest.raises(InputError, match="key has been made meanwhile"):
        write_secret(tmp_path / "key", b"second")
    assert (tmp_path / "key").read_bytes() == b"first"


@pytest.mark.parametrize("folder", [None, 5, b"bytes", "a\0b"])
def test_a_bad_folder_gets_a_sentence(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"as a path|cannot write"):
        write_files(folder, {"a": b""})
    with pytest.raises(InputError, match=r"as a path|cannot write"):
        ew.compile(DIGITS).save(folder)
    assert listing(tmp_path) == []


@pytest.mark.parametrize("name", [None, 5, b"kws"])
def test_a_name_that_is_not_text_gets_a_sentence(name):
    with pytest.raises(InputError, match="cannot name the library"):
        ew.compile(DIGITS, name=name)


@posix
def test_an_output_may_not_replace_an_input(tmp_path):
    model = tmp_path / "m.onnx"
    onnx.save(onnx.load(DIGITS), model, save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "link").symlink_to("m.onnx")
    (tmp_path / "other").touch()
    inputs = [tmp_path / "absent", model, *frontends.load(model).weight_files]
    for name in "m.onnx", "link", "m.data":
        with pytest.raises(InputError, match="would replace the input"):
            require_not_read(tmp_path / name, inputs)
    for output in None, tmp_path / "other", tmp_path / "new":
        require_not_read(output, inputs)
