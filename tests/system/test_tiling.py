import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgewright.ir.elements import i16
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import axis
from edgewright.ir.tensors import Tensor
from edgewright.system.cores import splits
from edgewright.system.sketches import tile_sizes
from edgewright.system.tiling import Box, Tiling

small = st.integers(1, 5)


@given(st.integers(2, 30), st.integers(1, 30), small, small, small, st.integers(0, 4))
def test_a_tiles_box_lies_inside_and_gives_what_the_whole_tensor_does(extent, size, taps, stride, dilation, pad):
    results = max((extent + 2 * pad - (taps - 1) * dilation - 1) // stride + 1, 2)
    y, tap, x = axis("y", results), axis("tap", taps), Tensor("x", (extent,), i16)
    values = np.arange(1, extent + 1)
    padded = np.pad(values, (pad, 200), constant_values=-1)
    tiling = Tiling({y: min(size, results)}, "tile")
    access = tiling.apply(x.get(y * stride + tap * dilation - pad, outside=-1))
    inner, covered = [tiling.inner[y], tap], set()
    for tile in range(tiling.count):
        at = dict.fromkeys(tiling.counters, tile)
        rows = evaluate(tiling.apply(y + 0), inner[:1], bound=at)
        covered.update(rows.tolist())
        if access.op == "read":
            box = Box.of(access, inner)
            start = int(evaluate(box.start[0], [], bound=at))
            assert 0 <= start <= extent - box.shape[0]
            local = box.read_from(Tensor("copy", box.shape, i16), access, [0])
            found = evaluate(local, inner, {"copy": values[start : start + box.shape[0]]}, at)
            np.testing.assert_array_equal(found, padded[rows[:, None] * stride + np.arange(taps) * dilation])
    assert covered == set(range(results))


@given(st.integers(1, 3000), st.integers(1, 40))
def test_tile_sizes_fall_in_whole_grains(extent, grain):
    first, *others = sizes = tile_sizes(extent, grain)
    assert first == extent and sizes == sorted(set(sizes), reverse=True)
    assert all(size % grain == 0 for size in others) and sizes[-1] == min(grain, extent)


@given(st.lists(st.integers(1, 20), max_size=4), st.integers(1, 16), st.booleans())
def test_no_split_needs_more_cores_than_there_are(extents, cores, overlap):
    sizes = {axis(f"a{n}", extent): extent for n, extent in enumerate(extents)}
    ways = splits(sizes, cores, {}, overlap)
    assert sizes in ways
    for part in ways:
        assert np.prod([-(-sizes[a] // n) for a, n in part.items()]) <= cores
        assert overlap or all(sizes[a] % n == 0 for a, n in part.items())
