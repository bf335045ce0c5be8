"""Long lists of rows, and dicts, that are read at a run-time position or key."""

import copy
import enum
import heapq
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

N = 70
X = np.random.default_rng(0).random(N)
LISTS = [[(7 * i + k) % N for k in range(i % 4)] for i in range(N)]
ROWS = {
    "lists": LISTS,
    "arrays": [np.array(row, int) for row in LISTS],
    "even arrays": [np.array([i, (i + 3) % N]) for i in range(N)],
    "dict of lists": dict(reversed(list(enumerate(LISTS)))),
}
each_kind = pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)


def gathered(rows):
    def total(x):
        out = np.zeros(N)
        for i in range(N):
            for j in rows[i]:
                out[i] += x[j] ** 2 / len(rows[i])
        return out

    return total


@each_kind
def test_a_loop_over_neighbours_is_compiled(agrees, monkeypatch, rows):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    assert "needs a Python value" not in agrees(gathered(rows), (X,)).program(X).explain()


def test_gradients_pass_through_rows_and_their_items():
    samples = [np.full(1 + i % 3, X[i]) for i in range(N)]
    slopes, scale = lt.grad(lambda rows, k: sum(k * row @ row for row in rows), (0, 1))(samples, 2.0)
    assert_allclose(np.concatenate(slopes), 4 * np.concatenate(samples))
    assert_allclose(scale, sum(row @ row for row in samples))


def test_shortest_paths_over_weighted_edges(agrees):
    edges = {u: [(v, 1.0 + u % 3) for v in row] for u, row in enumerate(LISTS)}

    def distances(toll):
        found, heap = np.full(N, math.inf), [(0.0, 1)]
        while heap:
            far, u = heapq.heappop(heap)
            if far < found[u]:
                found[u] = far
                for v, length in edges[u]:
                    heapq.heappush(heap, (far + length + toll[v], v))
        return found

    agrees(distances, (X,))


def writes_to_the_row(rows, at):
    rows[at][0] = 99


def writes_to_a_merged_row(rows, at):
    (rows[at] if at > 2 else rows[at + 1])[0] = 99


def writes_to_the_original(rows, at):
    row = rows[at]
    rows[3][0] = 99
    return row[0]


def appends_to_the_original(rows, at):
    row = rows[at]
    rows[3].append(99)
    return len(row)


def asks_which_it_is(rows, at):
    return rows[at] is rows[3]


@pytest.mark.parametrize(
    "use",
    [
        writes_to_the_row,
        writes_to_a_merged_row,
        writes_to_the_original,
        appends_to_the_original,
        asks_which_it_is,
    ],
)
@pytest.mark.parametrize("is_local", [False, True])
def test_a_row_is_the_list_itself_wherever_that_shows(same_story, use, is_local):
    def scenario(jit):
        rows = [[i, i + 1] for i in range(12)]
        f = jit(lambda at: (use(own := copy.deepcopy(rows) if is_local else rows, at), own))
        return copy.deepcopy([f(np.int64(at)) for at in (3, 1)]), rows

    same_story(scenario)


def test_a_returned_or_stored_row_is_the_callers_own():
    rows, kept = [[i, i + 1] for i in range(12)], []
    assert lt.jit(lambda at: rows[at])(np.int64(3)) is rows[3]
    lt.jit(lambda at: kept.append(rows[at]))(np.int64(4))
    assert kept[0] is rows[4]


def test_a_loop_writes_to_each_of_many_arrays(same_story):
    def scenario(jit):
        rows = [np.ones(2) for _ in range(N)]

        def scale(k):
            for row in rows:
                row *= k

        jit(scale)(2.0)
        return rows

    same_story(scenario)


@each_kind
def test_a_changed_row_is_seen(same_story, rows):
    def scenario(jit):
        f = jit(gathered(own := copy.deepcopy(rows)))
        first = f(X)
        own[5][0] = 0
        second = f(X)
        own[6] = own[7]
        return first, second, f(X)

    same_story(scenario)


@pytest.mark.parametrize("at", [-1, N, -N - 1])
def test_a_position_wraps_or_raises(agrees, at):
    agrees(lambda at: sum(LISTS[at]), (np.int64(at),))


class Level(enum.IntEnum):
    LOW, HIGH = 1, 5


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ({k * k - 9: k / 2 for k in range(500)}, [-9, 0, 1, -10, 10**6, 499**2 - 9]),
        ({0.5: 1.0, 2: 3.0, "other": 4.0}, [0.5, 2.0, 1.0, math.nan]),
        ({3: 1.0}, [3, 4]),
        ({Level.HIGH: 2.0, Level.LOW: 3.0}, [1, 5, 2]),
        (
            {(i, j): i + j / 9 for i in range(0, 20, 2) for j in range(i)},
            [(2, 1), (3, 1), (2, 2), (18, 17), (30, 30), (-1, 0)],
        ),
    ],
)
def test_a_dict_of_any_size_is_searched(agrees, table, keys):
    def read(key):
        key = tuple(key) if key.ndim else key[()]
        return table.get(key, -1.0), key in table

    agrees(read, *[(np.array(key),) for key in keys])


def test_a_loop_searches_a_set_whose_members_share_a_part(agrees, monkeypatch):
    walls = {(1, 1), (2, 1)}

    def walk(steps):
        here = 0, 0
        for dx, dy in steps:
            if (there := (here[0] + dx, here[1] + dy)) not in walls:
                here = there
        return here

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    agrees(walk, (np.array([(0, 1), (1, 0)] * 15),))


def test_keys_that_floats_would_round_are_refused():
    with pytest.raises(lt.LazyTensorError, match="where ints meet floats"):
        lt.jit(lambda key: key in {2**60 + 1: 2.0, 0.5: 3.0})(np.int64(2**60))
