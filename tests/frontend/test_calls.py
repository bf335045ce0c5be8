"""Calls by keyword, and arguments that cannot be read or written where they are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.frontend.programs import jit, program

X, Y = np.array([1.0, 2.0]), np.array([5.0, 9.0])


def difference(a=0.0, b=0.0, times=1):
    return (a - b) * times


def test_calls_that_differ_only_in_their_keywords_are_told_apart():
    f = lt.jit(difference)
    calls = [
        ((X,), {"b": Y}),
        ((), {"a": X, "b": Y}),
        ((), {"b": X, "a": Y}),
        ((), {"b": X}),
        ((X,), {}),
        ((X, Y), {"times": 2}),
        ((X, Y), {"times": 3}),
    ]
    for args, kwargs in calls:
        for _ in range(2):
            assert_array_equal(f(*args, **kwargs), difference(*args, **kwargs))
    f(X, b=Y)
    with pytest.raises(TypeError, match="multiple values"):
        f(X, a=Y)


def test_a_repeated_call_by_keyword_takes_the_warm_path(monkeypatch):
    f = lt.jit(difference)
    compiled = f.program(X, Y)
    f(X, b=Y)
    compiled(X, b=Y)
    monkeypatch.delattr(jit, "Call")
    monkeypatch.delattr(program, "bind")
    assert_array_equal(f(Y, b=X), Y - X)
    assert_array_equal(compiled(b=X, a=Y), Y - X)


@pytest.mark.parametrize("make", [lambda: np.zeros(2, ">f8"), lambda: np.zeros(17, "u1")[1:].view("f8")])
def test_a_program_writes_to_a_swapped_or_unaligned_argument(make):
    def bump(x):
        x[1] += 1

    compiled, x = lt.jit(bump).program(X), make()
    compiled(x)
    compiled(x=x)
    assert x.tolist() == [0, 2]


def test_a_refused_argument_is_named_with_one_line():
    f = lt.jit(difference)
    for call in f, f.program(X):
        for bad in X.astype(np.float16), np.ma.array(X):
            with pytest.raises(TypeError, match=r"^test_calls.py:\d+: argument 'a': (lazytensor|masked)"):
                call(bad)


def test_stop_gradient_copies_a_numpy_array():
    stopped = lt.stop_gradient(X)
    assert_array_equal(stopped, X)
    assert not np.shares_memory(stopped, X)


def test_ravel_refuses_a_masked_array():
    with pytest.raises(TypeError, match="mask"):
        lt.tree.ravel([np.ma.array(X, mask=[True, False])])
