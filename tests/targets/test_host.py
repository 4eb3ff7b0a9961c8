import sys
from pathlib import Path

import pytest

from edgewright.targets import host


@pytest.mark.parametrize(
    ("flags", "level"),
    [
        ("fma avx2 avx512f avx512bw avx512dq avx512vl", "avx512bw"),
        ("sse2 fma avx2", "avx2"),
        ("fma avx2 avx_vnni", "avxvnni"),
        ("sse2", "portable"),
        (None, "portable"),
    ],
)
def test_vectors_are_found_without_numpys_private_module(monkeypatch, tmp_path, flags, level):
    if flags:
        (tmp_path / "cpuinfo").write_text(f"flags\t\t: {flags}\n")
    monkeypatch.setattr(host, "Path", lambda name: tmp_path / Path(name).name)
    monkeypatch.setitem(sys.modules, "numpy._core._multiarray_umath", None)
    assert host.chip().core.vectors == host.LEVELS[level]
