"""Data files for -i: every format gives the same samples, and every refusal names its cause."""

import csv
import io
import pickle
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.samples import cells, read_samples
from edgewright.samples.arrays import BYTE_LIMIT

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def tensor(*shape, dtype="float32", name="features", scale=None, zero_point=None):
    return TensorInfo(name, shape, np.dtype(dtype), scale, zero_point)


VECTOR = tensor(1, 3)
IMAGE = tensor(1, 2, 4, 3)
QUANTISED = tensor(1, 3, dtype="int8", scale=0.5, zero_point=-10)
PAIR = [tensor(1, 3, name="a"), tensor(2, dtype="int32", name="b")]
TWO_VECTORS = np.array([[[0.5, -2, 30]], [[4.25, 5, -0.125]]], np.float32)


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def npz(*unnamed, **named):
    file = io.BytesIO()
    np.savez_compressed(file, *unnamed, **named)
    return file.getvalue()


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def zipped(name, content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, content)
    return file.getvalue()


class Reader:
    def __init__(self, folder):
        self.folder, self.told = folder, []

    def several(self, files, infos):
        for name, content in files.items():
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        self.told.clear()
        return read_samples([self.folder / name for name in files], infos, self.told.append)

    def __call__(self, name, content, info=VECTOR):
        [samples] = self.several({name: content}, [info])
        assert samples.dtype == info.dtype and samples.shape[1:] == info.shape and samples.flags.carray
        return samples

    def refusal(self, name, content, info=VECTOR):
        with pytest.raises(InputError) as caught:
            self(name, content, info)
        assert str(caught.value).startswith(f"{self.folder / name}: ")
        return str(caught.value)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize(
    "shape", [(1, 2, 4, 3), (2, 4, 3), (2, 4, 1, 3), (24,), (1, 24), (5, 24), (5, 2, 4, 3), (5, 1, 2, 4, 3)], ids=str
)
def test_an_array_may_differ_by_ones_and_a_count(read, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    np.testing.assert_array_equal(read("x.npy", npy(values), IMAGE), values.reshape(-1, *IMAGE.shape))


@pytest.mark.parametrize(
    ("shape", "info", "remedy"),
    [
        ((1, 3, 2, 4), IMAGE, "transpose the data to (1, 2, 4, 3)"),
        ((5, 3, 2, 4), IMAGE, "transpose the data to (1, 2, 4, 3)"),
        ((48,), IMAGE, "give data of shape (1, 2, 4, 3)"),
        ((1, 3, 8, 8), tensor(1, 8, 8, 1), "give data of shape (1, 8, 8, 1)"),
        ((0, 24), IMAGE, "at least one of shape (1, 2, 4, 3)"),
    ],
)
def test_a_wrong_shape_shows_the_wanted_one(read, shape, info, remedy):
    message = read.refusal("x.npy", npy(np.zeros(shape)), info)
    assert str(shape) in message and remedy in message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("big_endian.npy", npy(TWO_VECTORS.astype(">f8"))),
        ("fortran.npy", npy(np.asfortranarray(TWO_VECTORS))),
        ("misnamed.csv", npy(TWO_VECTORS)),
        ("misnamed.bin", npz(TWO_VECTORS)),
        ("by_name.npz", npz(x=[0], features=TWO_VECTORS)),
        ("labelled.npz", npz(in0=[0], x=TWO_VECTORS, y=np.array([None]))),
        ("numbered.npz", npz([0], in0=TWO_VECTORS)),
        ("unnamed.npz", npz(TWO_VECTORS, [0])),
        ("only.npz", npz(anything=TWO_VECTORS)),
        ("x.RAW", TWO_VECTORS.astype("<f4").tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_binary_formats(read, name, content):
    np.testing.assert_array_equal(read(name, content), TWO_VECTORS)
    assert read.told == []


def test_an_unknown_suffix_is_raw_and_says_so(read):
    assert read("x.dat", b"\x01\xff\x80", QUANTISED).tolist() == [[[1, -1, -128]]]
    assert "read as raw little-endian int8" in read.told[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.npy", b"", "empty"),
        ("cut.npy", npy(TWO_VECTORS)[:-1], "23 bytes follow"),
        ("cut_header.npy", npy(TWO_VECTORS)[:20], "header is cut"),
        ("appended.npy", npy(TWO_VECTORS) * 2, "one call of numpy.save"),
        ("vast.npy", npy_header((10**15, 3)), "0 bytes follow"),
        ("negative.npy", npy_header((-1, -3)) + bytes(12), "no array has shape"),
        ("long_header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "too long"),
        ("pickle.npy", pickle.dumps([1, 2, 3]), "not a NumPy file"),
        ("words.npy", npy(["a", "b", "c"]), "real numbers"),
        ("cut.npz", npz(TWO_VECTORS)[:-30], "cut, damaged"),
        ("keys.npz", npz(left=[0], right=[0]), "'left', 'right': name them after the inputs that they are for, 'feat"),
        ("bzip.npz", zipped("x.npy", npy(TWO_VECTORS), zipfile.ZIP_BZIP2), "savez_compressed"),
        ("sheet.xlsx", zipped("xl/workbook.xml", ""), "save a spreadsheet as CSV"),
        ("short.bin", bytes(13), "12 bytes for each sample of shape (1, 3)"),
        ("binary.csv", bytes(12), "name it .bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(read, name, content, cause):
    assert cause in read.refusal(name, content)


def test_nothing_is_unpickled(read, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    for content in npy(np.array([Toucher()])), npz(np.array([Toucher()])):
        assert "never unpickled" in read.refusal("x.npy", content)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("claimed", "cause"), [(BYTE_LIMIT + 1, f"limit of {BYTE_LIMIT:,}"), (200, "damaged")])
def test_a_zip_bomb_is_not_unpacked(read, claimed, cause):
    bomb = bytearray(zipped("x.npy", bytes(20 << 20)))
    struct.pack_into("<I", bomb, bomb.rindex(b"PK\x01\x02") + 24, claimed)
    tracemalloc.start()
    try:
        assert cause in read.refusal("bomb.npz", bomb)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "files",
    [
        {"both.npz": npz(b=[[1, 2], [3, 4]], a=TWO_VECTORS)},
        {"both.npz": npz(in1=[[1, 2], [3, 4]], in0=TWO_VECTORS)},
        {"both.npz": npz(TWO_VECTORS, [[1, 2], [3, 4]])},
        {"a.npy": npy(TWO_VECTORS), "b.csv": "1,2\n3,4"},
        {"a.npz": npz(TWO_VECTORS), "b.npz": npz([[1, 2], [3, 4]])},
    ],
)
def test_several_inputs(read, files):
    a, b = read.several(files, PAIR)
    assert (a.tolist(), b.tolist(), b.dtype) == (TWO_VECTORS.tolist(), [[1, 2], [3, 4]], np.int32)


@pytest.mark.parametrize(
    ("files", "infos", "message"),
    [
        ({"a.npy": npy(TWO_VECTORS)}, PAIR, r"a\.npy: .* once for each"),
        ({"a.npz": npz(x=TWO_VECTORS)}, PAIR, r"a\.npz: its arrays are 'x'.*'a', 'b'"),
        ({"b.npz": npz(b=TWO_VECTORS), "a.npz": npz(a=[1, 2])}, PAIR, r"b\.npz: its arrays are 'b'.*'a'"),
        ({"a.npy": npy(TWO_VECTORS), "b.csv": "1,2"}, PAIR, r"a\.npy holds 2 for 'a', .*b\.csv holds 1 for 'b'"),
        ({"a.csv": "1,2,3", "b.csv": "1,2,3"}, [VECTOR], r"b\.csv: .* give -i once"),
        ({"a.csv": "1,2,3"}, [], r"a\.csv: .* leave out -i"),
    ],
)
def test_files_must_match_the_inputs(read, files, infos, message):
    with pytest.raises(InputError, match=message):
        read.several(files, infos)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "0.5,-2,30\n4.25,5,-0.125",
        "0.5,-2,30\r\n4.25,5,-0.125\r\n",
        "0.5,-2,30\r4.25,5,-0.125\r",
        "0,5;-2;30\n4,25;5;-0,125\n",
        "sep=;\n0.5;-2;30\n4.25;5;-0.125\n",
        "0,5\t-2\t30\t\n4,25\t5\t-0,125\t\n",
        '"0,5","-2","30"\n"4,25","5","-0,125"\n',
        " .5,\t-2 , +3E1,\n\n,,,\n4.25, 5., -1.25e-1,,\n\n",
        "# saved by a script\n  0.5  -2   30\n 4.25   5 -0.125 \n",
        'Température; run 2,,\nExported,2024\n\nx,"y\n(°C)",z\n0.5,-2,30\n4.25,5,-0.125\n',
        ",x,y,z\n,0.5,-2,30\n,4.25,5,-0.125\n",
        "x,y,z\n-,m/s,%\n0.5,-2,30\n4.25,5,-0.125\n",
        "value\n0.5\n-2\n30\n4.25\n5\n-0.125\n",
        "Wert\n0,5\n-2\n30\n4,25\n5\n-0,125\n",
    ],
)
def test_tables_as_people_save_them(read, text, encoding):
    np.testing.assert_array_equal(read("x.csv", text.encode(encoding)), TWO_VECTORS)


@pytest.mark.parametrize("width", [1, 3, 4, 12, 24])
def test_one_sample_over_all_rows(read, width):
    values = np.arange(24).reshape(-1, width)
    text = "\n".join(",".join(map(str, row)) for row in values)
    np.testing.assert_array_equal(read("x.txt", text, IMAGE), values.reshape(1, *IMAGE.shape))


@pytest.mark.parametrize(
    ("text", "info", "cause"),
    [
        ("7,8,9\n\n4,,6", VECTOR, "line 3, column 2 is empty"),
        ("7,,9\n4,5,6", VECTOR, "line 1, column 2 is empty"),
        ("7,8,9\n4,5,", VECTOR, "line 2 has 2 value(s), but line 1 has 3"),
        ("7,8,9\n,4,5,6", VECTOR, "line 2, column 1 is empty, but line 1 has '7' there"),
        (",8,9\n4,5,6", VECTOR, "line 1, column 1 is empty, but line 2 has '4' there"),
        ("about 7\n8\n9", VECTOR, "lines 2 to 3 below the heading 'about 7' hold 2 x 1 values"),
        ("x,y,z,kind\n7,8,9,cat", VECTOR, "line 2, column 4: 'cat' is not a number"),
        ("l.5,8,9\n4,5,6", VECTOR, "line 1, column 1: 'l.5' is not a number"),
        ("NaN,NaN,NaN\n4,5,6", VECTOR, "line 1, column 1: 'NaN' is not a number"),
        ("7,8,9\n#DIV/0!,5,6", VECTOR, "line 2, column 1: '#DIV/0!' is not a number"),
        ("7,8,9\n#¡VALOR!,5,6", VECTOR, "line 2, column 1: '#¡VALOR!' is not a number"),
        ("7,8,9\n##,5,6", VECTOR, "line 2, column 1: '##' is not a number"),
        ("0,7,8,9\n1,4,5,6", VECTOR, "delete the extra column, perhaps an index or a label ('0' or '9' on line 1)"),
        ("0,7.5\n1,8.5\n2,9.5", VECTOR, "delete the extra column"),
        ("7.5,1\n8.5,4\n9.5,2", VECTOR, "give 3 values a row; if each column is a sample, transpose the table"),
        ("7.5,1\n8.5,4", VECTOR, "give 3 values a row, one sample over all the rows"),
        (",x,y\n0,8,9\n1,5,6", VECTOR, "line 2, column 1: '0' has no name on line 1"),
        ("0,1,2\n7.5,8,9", VECTOR, "line 1 (0, 1, 2) may be column numbers or data"),
        ("Title\n1,2,3\n7,8,9", VECTOR, "line 2 (1, 2, 3) may be column numbers or data"),
        ("0\n7\n8\n9", VECTOR, "line 1 (0) may be column numbers or data"),
        ('7,"1,234",9', VECTOR, "line 1, column 2: '1,234' may mean 1234 or 1.234"),
        ("7;1.234;9", VECTOR, "line 1, column 2: '1.234' may mean 1234 or 1.234"),
        ("7;1.5;9\n2,5;1;1", VECTOR, "'1.5' has a '.', but '2,5' on line 2 has a ','"),
        ("7,5\n8,5\n9,5", VECTOR, "if 7,5 is one value, write decimal points"),
        ("x\n7,5\n8,05", tensor(2), "line 3: '8,05' may be one value or two"),
        ("7,8\n9,4\n5,6", tensor(2, 3), "in shape (2, 3): transpose the table to 2 rows of 3"),
        ("7,8,9,4,5", VECTOR, "has 3, in shape (1, 3): give 3 values a row"),
        ('7,8,9\n"4,5,6\n1,1,1', VECTOR, "line 2 is not CSV"),
        ("x,y,z\n", VECTOR, "holds no numbers"),
        ("\n\n", VECTOR, "holds no numbers"),
        ("7,1e999,9", VECTOR, "column 2: '1e999' is too large"),
        ("7,200,9", QUANTISED, "column 2: '200' is outside the -128 to 127"),
        ("7,8.5", tensor(2, dtype="int32"), "column 2: '8.5' is not whole"),
        ("9007199254740993", tensor(dtype="int64"), "read exactly"),
    ],
)
def test_doubtful_tables_are_refused(read, text, info, cause):
    assert cause in read.refusal("x.csv", text, info)


def test_the_remedies_for_doubtful_tables_work(read):
    assert read("x.csv", "x,y,z\n0,1,2\n7,8,9").tolist() == [[[0, 1, 2]], [[7, 8, 9]]]
    assert read("x.csv", "sep=;\n7,5\n8,5\n9,5").tolist() == [[[7.5, 8.5, 9.5]]]
    assert read("x.csv", "sep=,\n7,5\n8,05", tensor(2)).tolist() == [[7, 5], [8, 5]]


@pytest.mark.parametrize("limit", ["BYTE_LIMIT", "CELL_LIMIT"])
def test_tables_have_limits(read, monkeypatch, limit):
    monkeypatch.setattr(cells, limit, 10)
    assert "at most: use fewer samples" in read.refusal("x.csv", "7,8,9\n" * 4)


@pytest.mark.parametrize(
    ("text", "stored", "reading"),
    [
        ("4,-2,7", [4, -2, 7], "taken as the stored values"),
        ("4.0,-2,7", [-2, -14, 4], "real values, not the stored"),
        ("4,0;-2;7", [-2, -14, 4], "real values, not the stored"),
        ("4e0,-2,7", [-2, -14, 4], "real values, not the stored"),
    ],
)
def test_a_decimal_mark_means_real_values(read, text, stored, reading):
    assert read("x.csv", text, QUANTISED).tolist() == [[stored]]
    assert "x.csv: " in read.told[0] and reading in read.told[0]


@seeded
@given(
    values=arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=4, max_side=3),
        elements={"allow_nan": False, "allow_infinity": False},
    ),
    dialect=st.sampled_from([",.", ";,", "\t.", " ."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    header=st.booleans(),
)
def test_every_format_gives_the_same_samples(read, values, dialect, quoting, header):
    info, rows, text = tensor(*values.shape[1:]), values.reshape(len(values), -1), io.StringIO()
    separator, mark = dialect
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    if header:
        writer.writerow(f"x{n}" for n in range(rows.shape[1]))
    # The trailing separator is what tells a column of decimal commas from two columns.
    writer.writerows([*(f"{value:.9e}".replace(".", mark) for value in row), ""] for row in rows)
    files = {
        "x.csv": text.getvalue(),
        "x.npy": npy(values),
        "x.npz": npz(rows),
        "x.bin": values.astype("<f4").tobytes(),
    }
    for name, content in files.items():
        np.testing.assert_array_equal(read(name, content, info), values)


@seeded
@given(
    file=st.sampled_from(
        [("x.npy", npy(TWO_VECTORS)), ("x.npz", npz(x=TWO_VECTORS)), ("x.csv", b'a;b;c\n1;"2,5";3\n')]
    ),
    position=st.integers(0, 250),
    removed=st.integers(0, 4),
    inserted=st.binary(max_size=4),
)
def test_damage_never_crashes_the_reader(read, file, position, removed, inserted):
    name, content = file
    position %= len(content)
    try:
        assert len(read(name, content[:position] + inserted + content[position + removed :], QUANTISED)) >= 1
    except InputError as problem:
        assert name in str(problem)
