"""Sets whose members depend on data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

DATA = [np.random.default_rng(seed).normal(size=12) for seed in range(2)]


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def visited_cells(x):
    seen, cell, total = {(0, 0)}, (0, 0), 0.0
    for value in x:
        cell = (cell[0] + int(value), cell[1] - int(value > 1))
        if cell not in seen:
            total += value**2
        seen.add(cell)
    return total, len(seen), seen, isinstance(seen, set)


def nearest_first(x):
    left, tour, total = set(range(3, 12)), [0], 0.0
    while left:
        tour.append(min(left, key=lambda j: round(abs(x[j] - x[tour[-1]]))))  # ties show the order
        left.remove(tour[-1])
        total += (x[tour[-1]] - x[tour[-2]]) ** 2
    return total, tour


def added_on_a_condition(x):
    found = set()
    for at in range(len(x)):
        if x[at] > 0:
            found.add(at % 5 * 4093)
        else:
            found.discard(at % 3 * 4093)
    return sorted(found), sum(found), max(found, default=-1), 0.0 in found


def algebra(x):
    a, b = {int(v * 2) for v in x[:6]}, set(x[6:].astype(int))
    c = {7}
    c |= a
    return a & b, {0, 1, 9} - a, c, a == b, a != a.copy()


def missing(x):
    left = {0, 1}
    left.remove(int(x[0] > 0.2) * 5)
    return left


@pytest.mark.parametrize("function", [visited_cells, nearest_first, added_on_a_condition, algebra, missing])
def test_as_in_python(function, agrees):
    agrees(function, *[(x,) for x in DATA])


@pytest.mark.parametrize("function", [visited_cells, nearest_first])
def test_gradients(function):
    x, turn = DATA
    slope = (function(x + 1e-6 * turn)[0] - function(x - 1e-6 * turn)[0]) / 2e-6
    assert_allclose(lt.grad(lambda x: function(x)[0])(x) @ turn, slope, rtol=1e-6)


@pytest.mark.parametrize("use", [list, lambda found: found.pop(), lambda found: [x * 2 for x in found]])
def test_an_unknown_order_is_refused(use):
    with pytest.raises(lt.LazyTensorError, match=r"test_sets.py:\d+: .* Use sorted"):
        lt.jit(lambda x: use({int(v * 9) for v in x}))(DATA[0])


def test_other_libraries_do_not_see_a_table():
    def frozen(x):
        left = set(range(5))
        left.discard(int(x[0]))
        return frozenset(left)

    with pytest.raises(lt.LazyTensorError, match="Use sorted"):
        lt.jit(frozen)(DATA[0])


def test_other_libraries_do_not_look_into_a_built_list():
    class Bag:
        def __init__(self, x):
            self.items = [int(value) for value in x if value > 0]

        def __iter__(self):
            return iter(self.items)

    with pytest.raises(lt.LazyTensorError, match=r"Pass it list\(\)"):
        lt.jit(lambda x: len(frozenset(Bag(x))))(DATA[0])
