"""Faults that random programs have found, cut down."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from tests.fuzz.properties import check_whole

X = np.array([0.5, 1.0, 2.0])


def by_jvp(x):
    return lt.jvp(lt.sin, (x,), (x,))[1]


def by_vjp(x):
    return lt.vjp(lt.sin, x)[1](x)[0]


def by_rule(x):
    sine = lt.custom_vjp(lambda a: lt.sin(a))
    sine.defvjp(lambda a: (lt.sin(a), a), lambda a, slope: (slope * lt.cos(a),))
    return x * lt.grad(lambda a: sine(a).sum())(x)


@pytest.mark.parametrize("wrap", [np.asarray, lt.asarray])
@pytest.mark.parametrize("step", [by_jvp, by_vjp, by_rule])
def test_a_derivative_in_a_loop_outside_any_trace(step, wrap, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    once = X * np.cos(X)
    assert_allclose(lt.fori_loop(0, 2, lambda _, x: step(x), wrap(X)), once * np.cos(once))


def test_cond_on_a_python_bool_gives_fresh_arrays(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    same, sine = [lt.cond(taken, lambda x: x, lt.sin, X) for taken in (True, False)]
    assert type(same) is type(sine) is np.ndarray
    assert not np.shares_memory(same, X)
    assert_allclose([same, sine], [X, np.sin(X)])


def test_a_view_of_an_argument_that_only_lends_its_memory():
    class Lender:
        __dlpack__, __dlpack_device__ = (table := np.eye(3)).__dlpack__, table.__dlpack_device__

    def row(x, lent, k):
        x[k] += 1
        return lent[:, k]

    assert_allclose(lt.jit(row)(np.zeros(3), Lender(), np.int64(1)), [0, 1, 0])


def test_exported_c_copies_a_table_of_small_integers(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    table = np.array([2, 2, 2, 0, 0, 0, 0, 0, 0, 0, 2, 2, 0, 1, 1, 2] + [1, 0, 2] * 15 + [1, 1])
    check_whole(lambda xp: [xp.constant(table) + 0], [], way="exported")
