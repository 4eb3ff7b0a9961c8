"""The model of a nest, against counts by hand and against a plain cache that takes every access in turn."""

import random
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest

from edgewright.describe import Cache
from edgewright.locality.distances import evicted, previous
from edgewright.locality.misses import misses
from edgewright.locality.nests import Access, Buffer, Loop

A, B = Buffer("a", 0, 1 << 40), Buffer("b", (1 << 40) + 416, 1 << 40)
CACHE = Cache(1024, line=32, ways=4)


def traced(nest, cache):
    sets, counts = defaultdict(OrderedDict), Counter()

    def run(nodes, turns):
        for node in nodes:
            if isinstance(node, Loop):
                for turn in range(node.trips):
                    run(node.body, (*turns, turn))
                continue
            start = node.buffer.address + node.offset + sum(turn * step for turn, step in zip(turns, node.strides))
            for line in range(start // cache.line, (start + node.width - 1) // cache.line + 1):
                held = sets[line % cache.sets]
                counts[node.buffer] += held.pop(line, None) is None
                held[line] = True
                if len(held) > cache.ways:
                    held.popitem(last=False)

    run(nest, ())
    return counts


def passes(count, elements, stride):
    return (Loop(count, (Loop(elements, (Access(A, 0, 4, (0, stride)),)),)),)


@pytest.mark.parametrize("ways", [1, 2, 3, 8])
def test_distances_decide_as_a_stack_does(ways):
    lines, stack, wanted = np.random.default_rng(ways).integers(0, 2 * ways + 1, 500), [], []
    for line in lines:
        wanted.append(line not in stack[:ways])
        stack = [line, *(other for other in stack if other != line)]
    assert evicted(previous(lines), ways).tolist() == wanted


@pytest.mark.parametrize(
    ("nest", "wanted"),
    [
        pytest.param(passes(10, 256, 4), 32, id="what just fits is fetched once"),
        pytest.param(passes(10, 264, 4), 33 + 9 * 5, id="one line more loses the five lines of one set"),
        pytest.param(passes(10, 320, 4), 10 * 40, id="a quarter more loses them all"),
        pytest.param(passes(10, 5, 256), 10 * 5, id="five lines that share a set"),
        pytest.param(passes(10, 5, 288), 5, id="five that do not"),
        pytest.param(passes(1000, 8 * 10**8, 4), 10**11, id="too long to trace"),
        pytest.param((Loop(100, (Access(A, 30, 4, (64,)),)),), 200, id="words across two lines"),
        pytest.param((*passes(1, 8000, 4), Access(A, 31_000, 1000, ())), 1000, id="the end of a long loop stays"),
        pytest.param((*passes(1, 8000, 4), Access(A, 0, 1024, ())), 1032, id="its start does not"),
        pytest.param((Loop(100, (Access(Buffer("a", 0, 320), -64, 4, (32,)),)),), 10, id="masked outside the buffer"),
    ],
)
def test_counts_by_hand(nest, wanted):
    assert sum(misses(nest, CACHE).values()) == pytest.approx(wanted)


def test_a_result_over_its_input_misses_nothing():
    result = A._replace(name="out")
    assert misses((Loop(80_000, (Access(A, 0, 4, (4,)), Access(result, 0, 4, (4,)))),), CACHE) == {A: 10_000, result: 0}


def test_a_walk_down_columns_comes_back_to_the_lines_that_rows_share():
    nest = (Loop(80, (Loop(13, (Access(A, 0, 1, (1, 80)),)),)),)
    cache = Cache(512, line=32, ways=16)
    assert misses(nest, cache)[A] == pytest.approx(traced(nest, cache)[A], rel=0.05)
    assert traced(nest, cache)[A] > 1.1 * 13 * 80 / 32


@pytest.mark.parametrize("seed", range(20))
def test_a_blocked_product_agrees_with_a_trace(seed):
    choose = random.Random(seed).choice
    rows, depth, blocks, width = choose([2, 3, 4]), choose([24, 64, 100, 128]), choose([7, 16, 30]), choose([8, 24, 32])
    cache = Cache(choose([1024, 2048, 3072]), line=choose([32, 64]), ways=choose([1, 2, 4, 8]))
    result, order = Buffer("c", (1 << 41) + 736, 1 << 20), choose([1, -1])
    inputs = tuple(Access(A, row * depth, 4, (*(0, rows * depth)[::order], 4)) for row in range(rows))
    weights = Access(B, 0, 16, (*(4 * depth, 0)[::order], 16))
    stores = tuple(Access(result, row * width, 4, (4, rows * width)[::order]) for row in range(rows))
    outer, inner = (width // 4, blocks)[::order]
    nest = (Loop(outer, (Loop(inner, (Loop(depth // 4, (*inputs, weights)), *stores)),)),)
    found, wanted = misses(nest, cache), traced(nest, cache)
    assert sum(abs(found[buffer] - count) for buffer, count in wanted.items()) <= 0.05 * wanted.total()
