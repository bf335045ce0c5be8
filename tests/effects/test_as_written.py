"""Effects in plain Python, through the front end."""

import contextlib
import io
import logging
import math
import random

import numpy as np
import pytest

import lazytensor as lt

X = np.array([0.5, -1.0, 2.0])


def gillespie(x, rng):
    t, count = 0.0, 20
    while count > 0 and t < 50:
        t += rng.exponential(1 / (count * x[0]))
        count += rng.choice([-1, 1], p=[0.7, 0.3])
    return t * x[2]


def noisy_where_positive(x, rng):
    y = x.copy()
    for i in range(30):
        y[i % 3] += np.random.randn() * x[i % 3] + random.gauss(0, 1)
    return y.sum() + rng.normal(size=(x > 0).sum()).sum()


def seeded_inside(x, rng):
    own, order = np.random.default_rng(7), np.arange(3)
    total = 0.0
    for _ in range(20):
        own.shuffle(order)
        total += x[order[0]] * own.random()
    return total


def talkative(x, rng):
    total = 0.0
    for i in range(40):
        total = np.sin(total + x[i % 3])
        if i % 13 == 0:
            print("step %d" % i, "{:.4f}".format(total), f"{i:>4}|{total > 0}")  # noqa: UP031, UP032
            logging.getLogger("effects").warning("total %.3f", total)
    return total


def asserting(x, rng):
    for i in range(30):
        assert x[i % 3] * i < 45, f"too large at {i}: {x[i % 3]:.1f}"
    return x.sum()


def handling(x, rng):
    total = 0.0
    for i in range(12):
        try:
            total += math.log(x[i % 4]) + 1 / (float(x[0]) - 0.5 + i)
        except ValueError:
            total += 10
        except (IndexError, ZeroDivisionError):
            total *= x[2]
    return total


def with_jitter(x, rng):
    a, jitter = np.diag(x), 0.3
    while True:
        try:
            return np.log(np.diag(np.linalg.cholesky(a + jitter * np.eye(3)))).sum()
        except np.linalg.LinAlgError:
            jitter *= 3


def observed(function, x, caplog):
    np.random.seed(1), random.seed(1), caplog.clear()
    rng = np.random.default_rng(1)
    with contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            value, error = function(x, rng), None
        except AssertionError as raised:
            value, error = (0.0, 0.0), str(raised).partition("\n")[0]
    return value, (error, text.getvalue(), caplog.messages, rng.random(), np.random.randn(), random.random())


@pytest.mark.parametrize(
    "f", [gillespie, noisy_where_positive, seeded_inside, talkative, asserting, handling, with_jitter]
)
def test_values_gradients_and_effects_are_pythons(f, caplog):
    compiled, both = lt.jit(f), lt.value_and_grad(f)
    for x in (X, X * [1.2, -1, 0.7]):
        value, effects = observed(f, x, caplog)
        found, made = observed(compiled, x, caplog)
        assert made == effects
        np.testing.assert_allclose(found, value)
        (_, slope), made = observed(both, x, caplog)
        assert made == effects
        if effects[0] is None:
            ahead, behind = (observed(f, x + np.array([0, 0, step]), caplog)[0] for step in (1e-6, -1e-6))
            np.testing.assert_allclose(slope[2], (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)


def test_a_loop_outside_any_trace_makes_its_effects(capsys):
    assert lt.fori_loop(0, 3, lambda i, total: print(i) or total + i, 0) == 3
    assert capsys.readouterr().out == "0\n1\n2\n"


def test_the_first_nan_in_a_python_loop_names_its_line():
    def f(x):
        for _ in range(50):
            x = x - 0.1
            x = np.sqrt(x) ** 2
        return x.sum()

    for transform in (lt.jit, lt.grad):
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError) as caught:
            transform(f)(np.abs(X) + 0.05)
        assert f"sqrt (test_as_written.py:{f.__code__.co_firstlineno + 3})" in str(caught.value)
