import math
import operator

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor.effects import failures_of, host_call

X = np.array([1.0, 2.0, 4.0])


def flagged(function, stands_for=None):
    """The function that gives the names of the errors that `function` would raise."""
    kinds = []

    @lt.jit
    def flags(*args):
        found = failures_of(lambda: function(*args), lambda kind: True, stands_for, args)
        kinds[:] = [type(failure.error) for failure in found]
        return [failure.happens for failure in found]

    return lambda *args: [kinds[at] for at, flag in enumerate(flags(*args)) if flag]


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return [type(error)]
    return []


def divided(x):
    with np.errstate(divide="raise"):
        return 1 / x


def in_a_loop(x, n):
    return lt.fori_loop(0, n, lambda i, total: total + lt.asarray(x)[i], 0.0)


@pytest.mark.parametrize(
    "function, cases",
    [
        (np.linalg.cholesky, [(np.eye(2),), (-np.eye(2),)]),
        (np.linalg.inv, [(np.eye(60),), (np.ones((60, 60)),)]),
        (np.linalg.inv, [(np.stack([np.eye(2), k * np.eye(2)]) * 1j,) for k in (1, 0)]),
        (np.linalg.solve, [(np.eye(3) * k, X) for k in (1, 0, np.nan)]),
        (operator.getitem, [(X, np.array([0, k])) for k in (2, 3, -3, -4)]),
        (lambda x, i: np.linalg.inv(np.eye(2) * x[i]), [(X - 1, np.int64(k)) for k in (0, 1, 5)]),
        (operator.pow, [(np.arange(3), np.int64(k)) for k in (2, -1)]),
        (divided, [(X,), (X - 1,)]),
        (in_a_loop, [(X, np.int64(k)) for k in (0, 3, 4)]),
    ],
)
def test_flags_tell_what_would_be_raised(backend, function, cases):
    flags = flagged(function)
    assert [flags(*args) for args in cases] == [raised(function, *args) for args in cases]
    assert any(flags(*args) for args in cases)


@pytest.mark.parametrize(
    "function, ours, cases",
    [
        (operator.truediv, operator.truediv, [(1.0, 2.0), (0.0, 0.0), (1.0, -0.0)]),
        (operator.pow, operator.pow, [(0.0, -1.0), (10.0, 400.0), (2.0, 2.0)]),
        (math.log, np.log, [(1.0,), (0.0,), (-1.0,), (math.nan,), (math.inf,)]),
        (math.exp, np.exp, [(1.0,), (1000.0,), (math.inf,)]),
    ],
)
def test_pythons_numbers_fail_as_they_do_in_python(function, ours, cases):
    flags = flagged(ours, function)
    assert [flags(*args) for args in cases] == [raised(function, *args) for args in cases]


def test_a_host_call_reports_what_it_catches(backend):
    seen = []

    @lt.jit
    def f(i):
        value, failures = host_call({1: 2.5}.__getitem__, (i,), None, 0.0, catches=[ValueError, LookupError])
        host_call(seen.append, ([failure.happens for failure in failures],))
        return value

    assert (f(np.int64(1)), f(np.int64(2)), seen) == (2.5, 0, [[False, False], [False, True]])
