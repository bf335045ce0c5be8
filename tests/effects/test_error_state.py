import sys

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 4.0])


def next_line():
    return sys._getframe(1).f_lineno + 1


def raises(words, line):
    return pytest.raises(FloatingPointError, match=rf"{words}.*test_error_state.py:{line}\)")


def test_the_first_nan_is_named_only_while_errors_raise(backend):
    line = next_line() + 3

    @lt.jit
    def f(x):
        y = np.log(x - 1.5)
        return np.sqrt(y).sum()

    for _ in range(2):
        assert np.isnan(f(X))
        with np.errstate(invalid="raise"):
            assert np.isfinite(f(X + 5))
            with raises("invalid value encountered in log", line):
                f(X)
            with raises("invalid value encountered in log", line):
                f(X)
    program = f.program(X)
    with np.errstate(invalid="raise"), raises("invalid value", line):
        program(X)
    assert np.isnan(program(X))


@pytest.mark.parametrize("kind", ["divide", "over", "invalid"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1 / (1 / (x - 1)),
        lambda x: np.exp(x * 200),
        lambda x: np.where(x > 1.5, np.sqrt(x - 1.5), 0),
        lambda x: (x * 4e307).sum(),
        lambda x: np.log1p(-x[:1]),
        lambda x: x + np.inf - np.nan,
        lambda x: np.sinc(x - 1),
        lambda x: np.nansum(np.where(x > 1, x, np.nan)),
        lambda x: 3 // (x - 1).astype(int),
    ],
)
def test_it_raises_when_numpy_does(f, kind):
    def outcome(function):
        try:
            with np.errstate(all="ignore", **{kind: "raise"}):
                function(X)
        except FloatingPointError as error:
            return str(error).partition(" encountered")[0]

    assert outcome(lt.jit(f)) == outcome(f)


def test_a_block_inside_covers_its_own_lines_in_loops_too(backend):
    def step(_, y):
        with np.errstate(invalid="ignore"):
            quiet = np.isnan(np.sqrt(-y))
        return np.log(y) * quiet

    line = step.__code__.co_firstlineno + 3

    @lt.jit
    def f(x, steps):
        with np.errstate(invalid="raise"):
            return lt.fori_loop(0, steps, step, x)

    assert f(1.0, np.int64(1)) == 0
    with raises("invalid value", line):
        f(2.0, np.int64(3))


def test_gradients_name_the_line(backend):
    def f(x):
        y = np.sqrt(x)
        return np.log(y - 0.5).sum()

    line = f.__code__.co_firstlineno + 1
    with np.errstate(all="raise"):
        np.testing.assert_allclose(lt.grad(f)(X), 0.5 / np.sqrt(X) / (np.sqrt(X) - 0.5))
        with raises("invalid value encountered in log", line + 1):
            lt.grad(f)(X / 100)
        with raises("divide by zero encountered in sqrt", next_line()):
            lt.grad(lambda x: np.sqrt(x).sum())(X - 1)
        assert lt.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(X - 1)[0] == 0


@pytest.mark.parametrize(
    "run",
    [
        lambda x: lt.scan(lambda carry, row: (carry, np.log(row)), 0.0, x),
        lambda x: lt.fori_loop(0, 2, lambda i, y: np.log(y), x),
        lambda x: lt.while_loop(lambda y: y[0] > 0, np.log, x),
        lambda x: lt.cond(x[0] > 0, np.log, np.exp, x),
    ],
)
def test_a_loop_outside_any_trace_is_checked(run):
    with np.errstate(invalid="raise"):
        run(np.array([0.9 * np.e, 9.0]))
        with pytest.raises(FloatingPointError, match=r"invalid value.*log.*test_error_state"):
            run(np.array([2.0, -1.0]))
