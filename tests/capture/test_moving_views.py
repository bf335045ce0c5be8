"""Outer state holds a view of a table that the function writes to, and the view moves between calls."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def next_row(s, a):
    s.i += 1
    s.table[s.i] = s.now * a
    s.now = s.table[s.i]
    return s.now


def next_column(s, a):
    s.i += 1
    s.table[:, s.i] = s.now * a
    s.now = s.table[:, s.i]
    return s.now


def written_through(s, a):
    s.now *= a
    return next_row(s, a + 1)


def read_after_the_table_changes(s, a):
    s.table += a
    old, s.now = s.now, s.table[np.argmin(np.sin(s.table[:, 0] * np.arange(10)))]
    return old


def moved_by_the_caller(s, a):
    s.now += a
    s.table *= a
    return s.now


def story(step, order):
    s = SimpleNamespace(table=np.zeros((10, 10), order=order), now=np.arange(10.0), i=0)
    seen = []
    for k in range(9):
        found = step(s, 0.9)
        seen += [s.table.copy(), s.now.copy(), found.copy(), np.shares_memory(found, s.table)]
        if step.__name__ == "moved_by_the_caller":
            s.now = s.table[k] if k != 5 else np.ones(10)
    return seen


@pytest.mark.parametrize(
    "step", [next_row, next_column, written_through, read_after_the_table_changes, moved_by_the_caller]
)
def test_it_agrees_with_python_and_settles_on_one_trace(step):
    compiled = lt.jit(step)
    for got, wanted in zip(story(compiled, "C"), story(step, "C"), strict=True):
        assert_allclose(got, wanted, rtol=1e-13)
    assert compiled.trace_count <= 5


def test_a_view_that_cannot_move_is_traced_again():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen = story(lt.jit(next_row), "F")
    for got, wanted in zip(seen, story(next_row, "F"), strict=True):
        assert_allclose(got, wanted, rtol=1e-13)
    assert "the place of s.now changed" in str(caught[0].message)
