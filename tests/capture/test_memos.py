"""Derivatives of functions that find their answer left by an earlier call."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])
LAST = (np.zeros(3), 0.0)


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


@pytest.mark.parametrize("is_same", [np.array_equal, np.allclose, lambda a, b: not (a != b).any()])
def test_a_derivative_refuses_a_remembered_value(is_same):
    memo = SimpleNamespace(w=None, residual=None)

    def loss(w):
        if memo.w is None or not is_same(w, memo.w):
            memo.w, memo.residual = w.copy(), w - 1
        return memo.residual @ memo.residual

    assert loss(X) == lt.jit(loss)(X) == 5
    with pytest.raises(lt.LazyTensorError, match=r"reuses memo\.residual"):
        lt.grad(loss)(X)
    assert lt.grad(loss)(X + 1).tolist() == [2, 4, 6]


def by_list(memo, w):
    if w.tolist() != memo.key:
        memo.key, memo.value = w.tolist(), w @ w
    return memo.value


def by_global(_, w):
    global LAST
    if not np.array_equal(LAST[0], w):
        LAST = w.copy(), w @ w
    return LAST[1]


def by_dict(memo, w):
    if memo.key is None or not np.array_equal(memo.key["w"], w):
        memo.key = {"w": w.copy(), "value": w @ w}
    return memo.key["value"]


def by_history(memo, w):
    for key, value in memo.history:
        if np.array_equal(key, w):
            return value
    memo.history.append((w.copy(), w @ w))
    return w @ w


def by_tuple(memo, w):
    if tuple(w) != memo.key:
        memo.key, memo.value = tuple(w), w @ w
    return memo.value


def by_dropping(memo, w):
    if w[0] != memo.key:
        memo.key, memo.value = w[0], None
    if memo.value is None:
        memo.value = np.exp(w)
    return memo.value.sum()


@pytest.mark.parametrize("function", [by_list, by_global, by_dict, by_history, by_tuple, by_dropping])
def test_a_derivative_refuses_other_memos(function):
    loss = functools.partial(function, SimpleNamespace(key=None, value=None, history=[]))
    loss(X)
    with pytest.raises(lt.LazyTensorError, match="reuses"):
        lt.grad(loss)(X)


def test_a_derivative_takes_state_that_is_no_memo_of_its_variables():
    state = SimpleNamespace(dt=0.0, factor=0.0, last=np.zeros(3), hidden=0.0, stalls=0)

    def loss(w, dt):
        if dt != state.dt:
            state.dt, state.factor = dt, 2 * dt
        if np.allclose(w, state.last):
            state.stalls += 1
        state.last, state.hidden = w.copy(), state.hidden + w.sum()
        return state.factor * (w @ w) + state.hidden

    slope = lt.grad(loss)
    assert [slope(X, 0.5).tolist() for _ in range(3)] == [[3, 5, 7]] * 3


def checks_first(state, a):
    u = state.u
    while abs(u**3 - a) > 1e-12:
        u -= (u**3 - a) / (3 * u * u)
    state.u = u
    return u


def breaks(state, a):
    for _ in range(50):
        if abs(state.u**3 - a) < 1e-12:
            break
        state.u -= (state.u**3 - a) / (3 * state.u**2)
    return state.u


def steps_first(state, a):
    while True:
        step = (state.u**3 - a) / (3 * state.u**2)
        state.u -= step
        if abs(step) < 1e-12:
            return state.u


def starts_cold(state, a):
    state.u = checks_first(SimpleNamespace(u=1.0), a)
    return state.u


@pytest.mark.parametrize("solve", [checks_first, breaks])
def test_a_warm_start_that_takes_no_step_is_refused(solve):
    slope = lt.grad(functools.partial(solve, SimpleNamespace(u=1.0)))
    assert np.allclose([slope(8.0), slope(27.0)], [1 / 12, 1 / 27])
    with pytest.raises(lt.LazyTensorError, match="reuses"):
        slope(27.0)


@pytest.mark.parametrize("solve", [steps_first, starts_cold])
def test_a_solver_that_takes_a_step_has_its_slope_at_the_same_point(solve):
    slope = lt.grad(functools.partial(solve, SimpleNamespace(u=1.0)))
    assert np.allclose([slope(8.0) for _ in range(3)], 1 / 12)


def test_a_running_peak_is_a_constant():
    state = SimpleNamespace(peak=1.0)

    def scaled(x):
        if abs(x) < 1e-9:
            x = 1e-9
        if x > state.peak:
            state.peak = x
        return x / state.peak

    assert list(map(lt.grad(scaled), (4.0, 2.0, 2.0))) == [0, 0.25, 0.25]
