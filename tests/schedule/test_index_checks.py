"""A bad index raises even where the element that it names does not depend on it."""

import numpy as np
import pytest

import lazytensor as lt


def written(y, key, value):
    y[key] = value
    return y


def added(y, key, value):
    np.add.at(y, key, value)
    return y


PROGRAMS = {
    "a uniform constant": lambda x, n: np.ones(2)[n],
    "a list of one": lambda x, n: np.float64([0.5][n]),
    "a fill": lambda x, n: np.full(2, x[0])[n],
    "a broadcast": lambda x, n: np.broadcast_to(x, (2, 3))[n],
    "one of two indices": lambda x, n: np.broadcast_to(x, (2, 3))[n, n % 3],
    "a new axis": lambda x, n: x[None][n],
    "a kept axis": lambda x, n: x.sum(keepdims=True)[n],
    "arithmetic on one element": lambda x, n: (x[:1] * 2)[n],
    "bools": lambda x, n: np.ones(2, bool)[n],
    "many indices": lambda x, n: np.full(2, x[1])[np.arange(70_001) // 70_000 * n].sum(),
    "a write to one element": lambda x, n: written(x[:1].copy(), n, 5),
    "a write to one row": lambda x, n: written(np.zeros((1, 3)), (n, 1), x[0]),
    "a sum into one element": lambda x, n: added(np.zeros(1), np.array([0, n]), x[0]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_bad_index_raises(name, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    f, x = PROGRAMS[name], np.array([1.0, 2.0, 3.0])
    compiled = lt.jit(f)
    for n in np.array([0, -1]):
        np.testing.assert_array_equal(compiled(x, n), f(x, n), strict=True)
    for n in np.array([2, -3]):
        with pytest.raises(IndexError):
            compiled(x, n)
