"""A handler in traced code never turns a refusal into a value, and catches work that fails when it runs."""

import contextlib

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

pytestmark = pytest.mark.usefixtures("on_numpy")
X = np.array([1.0, 2.0])


@pytest.fixture
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


def in_rule(f):
    rule = lt.custom_vjp(lambda x: x.sum())
    rule.defvjp(lambda x: (x.sum(), x), lambda x, g: (g * f(x) * np.ones(2),))
    return lt.grad(rule)


TRANSFORMS = {
    "jit": lt.jit,
    "grad": lambda f: lt.grad(lambda x: f(x) * x.sum()),
    "hessian": lambda f: lt.hessian(lambda x: f(x) * x.sum()),
    "jvp": lambda f: lambda x: lt.jvp(lambda x: f(x) * x.sum(), (x,), (x,)),
    "vmap": lambda f: lambda x: lt.vmap(f)(x[None]),
    "scan": lambda f: lambda x: lt.scan(lambda c, row: (c + f(row), None), 0.0, x[None]),
    "while": lambda f: lambda x: lt.while_loop(lambda c: f(c) > 1e9, lambda c: c + 1, x),
    "cond": lambda f: lt.jit(lambda x: lt.cond(x[0] > 0, f, np.sum, x)),
    "grad_of_loop": lambda f: lt.grad(lambda x: x.sum() + lt.fori_loop(0, 2, lambda i, c: f(x), 0.0)),
    "rule": in_rule,
    "dask": lambda f: lambda x: lt.dask.jit(f)(da.from_array(x, chunks=2)).compute(),
}


def excepting(work):
    def f(x):
        try:
            work(x)
        except BaseException:
            return -1.0
        return 1.0

    return f


def suppressing(work):
    def f(x):
        with contextlib.suppress(Exception):
            work(x)
            return 1.0
        return -1.0

    return f


def returning(work):
    def f(x):
        result = -1.0
        try:
            work(x)
            result = 1.0
        finally:
            return result  # noqa: B012

    return f


@pytest.mark.parametrize("handler", [excepting, suppressing, returning])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_refusal_surfaces(transform, handler):
    with pytest.raises(
        lt.LazyTensorError, match=r"test_handlers.py:\d+: a key of a dict or set needs a value"
    ):
        TRANSFORMS[transform](handler(lambda x: {x[0]: 2}[1.0]))(X)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x.astype(np.float16),
        lambda x: np.ravel(x, order="K"),
        lambda x: x.strides,
        lambda x: {x[0]: 2}[1.0],
    ],
)
def test_every_kind_of_refusal_surfaces(work):
    assert excepting(work)(X) == 1
    with pytest.raises(
        (lt.LazyTensorError, TypeError, AttributeError), match=r"test_handlers|fallback is refused"
    ):
        lt.jit(excepting(work))(X)


def test_numpys_own_handler():
    with pytest.raises(lt.LazyTensorError):
        lt.jit(eval("lambda x: np.array_equal([x[0], x[1]], [1, 2])"))(X)


@pytest.mark.parametrize("work", [lambda x: x + np.ones(3), lambda x: x[5], lambda x: len(x[0]), hash])
def test_numpys_errors_are_handled_as_in_python(work):
    assert lt.jit(excepting(work))(X) == excepting(work)(X) == -1


def test_probes_and_handlers_outside_do_not_count():
    assert lt.jit(lambda x: x * np.iterable(x[0]) + hasattr(x, "no_such"))(X).tolist() == [0, 0]
    with contextlib.suppress(lt.LazyTensorError):
        lt.jit(float)(X[0])
    assert lt.jit(np.sum)(X) == 3


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("transform", [name for name in TRANSFORMS if name != "dask"])
@pytest.mark.parametrize(
    "work",
    [
        lambda x: np.linalg.cholesky(np.diag(3 - x)),
        lambda x: x[x.astype(int) - 1],
    ],
)
def test_a_handler_catches_the_failure_of_unused_work(work, transform, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    f = TRANSFORMS[transform](excepting(work))
    for x, value in ((X, 1.0), (X * 5, -1.0)):
        expected = TRANSFORMS[transform](lambda x, value=value: value)(x)
        for got, wanted in zip(lt.tree.leaves(f(x)), lt.tree.leaves(expected), strict=True):
            assert_allclose(got, wanted)


def test_with_no_source_unused_work_under_a_handler_still_raises():
    names = {"np": np}
    exec("def f(x):\n try: np.linalg.cholesky(np.diag(3 - x))\n except Exception: pass\n return x", names)
    assert_allclose(lt.jit(names["f"])(X), X)
    with pytest.raises(np.linalg.LinAlgError):
        lt.jit(names["f"])(X * 5)
