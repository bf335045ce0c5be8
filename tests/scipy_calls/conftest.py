"""Holds a SciPy call on traced values against SciPy's own, and its derivatives against differences."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.scipy import table


def refuse(function, args, kwargs):
    raise AssertionError(f"{function.__name__} went to the host")


def ours(function, *args, **kwargs):
    return table.call(function, args, kwargs, refuse)


def theirs(function, *args, **kwargs):
    return function(*args, **kwargs)


def compare(program, *args, wrt=(), rtol=1e-10, atol=1e-12):
    """`program(call, *args)` makes its SciPy calls as `call(function, ...)`."""
    with np.errstate(all="ignore"):
        wanted = lt.tree.leaves(program(theirs, *args))
    found = lt.tree.leaves(lt.jit(lambda *args: program(ours, *args))(*args))
    for got, want in zip(map(np.asarray, found), map(np.asarray, wanted), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
    if not wrt:
        return

    def loss(call, *varied):
        given = dict(zip(wrt, varied, strict=True))
        results = lt.tree.leaves(program(call, *[given.get(at, x) for at, x in enumerate(args)]))
        return sum(np.sum(np.sin(np.real(x * 1.0))) for x in results)

    rng, point = np.random.default_rng(0), tuple(args[at] for at in wrt)
    direction = tuple(rng.normal(size=np.shape(x)) for x in point)
    ends = [loss(theirs, *[x + h * v for x, v in zip(point, direction, strict=True)]) for h in (1e-6, -1e-6)]
    slope = pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-7)
    gradient = lt.grad(lambda *xs: loss(ours, *xs), argnums=tuple(range(len(wrt))))(*point)
    assert sum(np.sum(g * v) for g, v in zip(gradient, direction, strict=True)) == slope
    assert float(lt.jvp(lambda *xs: loss(ours, *xs), point, direction)[1]) == slope


@pytest.fixture(autouse=True)
def c_backend(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


@pytest.fixture
def check():
    return compare


@pytest.fixture
def call():
    return ours
