"""Solvers, filters and interpolants as people call them, through the Python front end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, ndimage, signal
from scipy.integrate import OdeSolution, odeint, quad, simpson, solve_ivp
from scipy.interpolate import CubicSpline, RegularGridInterpolator, interp1d
from scipy.optimize import brentq, minimize_scalar, newton
from scipy.spatial import distance

import lazytensor as lt

P, TIMES = np.array([0.7, 1.3, 0.4]), np.linspace(0, 4, 9)
TIGHT = {"rtol": 1e-10, "atol": 1e-10}
FORCING, SPLINE = interp1d([0, 1], [1, 2], fill_value="extrapolate"), CubicSpline(TIMES, np.sin(TIMES))
TABLE = RegularGridInterpolator((TIMES, TIMES), np.outer(np.sin(TIMES), TIMES))
slow = pytest.mark.slow


def closure_with_a_branch(p):
    def slope(t, y):
        change = np.zeros(2)
        change[0] = y[1]
        change[1] = -p[0] * y[0] - (p[2] * y[1] ** 2 if y[1] > 0 else 0.0)
        return change

    found = solve_ivp(slope, [0, 4], [1, 0], t_eval=TIMES, **TIGHT)
    if not found.success:
        return np.inf
    x, _ = found.y
    return simpson(x**2, x=found.t)


class Tank:
    def __init__(self, leak):
        self.leak = leak

    def slope(self, t, level):
        return SPLINE(t) + FORCING(t) - self.leak * level


def method_and_interpolants(p):
    return solve_ivp(Tank(p[0]).slope, (0, 3), p[1:], "DOP853", **TIGHT).y[:, -1]


def restarted_in_a_loop(p):
    level, peaks = np.zeros(1), []
    for _ in range(30):
        level = solve_ivp(lambda t, y: -p[0] * y / (1 + y), (0, p[1]), level + p[2], **TIGHT).y[:, -1]
        peaks.append(level[0])
    return np.array(peaks)


def heat_by_lines(p):
    def slope(t, u):
        return p[0] * 100 * ndimage.laplace(u, mode="constant") - u**3

    return solve_ivp(slope, (0, 1), np.linspace(0, 1, 60) * p[1], "BDF", [0.5, 1], **TIGHT).y


def shooting(p):
    def miss(speed):
        return (
            solve_ivp(lambda t, y: [y[1], -p[0] * np.sin(y[0])], (0, 1), [0, speed], **TIGHT).y[0, -1] - p[1]
        )

    return brentq(miss, 0, 5)


def dense(p):
    return solve_ivp(lambda t, y: -p[0] * y, (0, 4), p, dense_output=True, **TIGHT).sol(TIMES * p[2])


def roots_in_a_loop(p):
    import math

    total = 0.0
    for mean in TIMES:
        total += brentq(lambda x, mean=mean: x - p[0] * math.sin(x) - mean, -1, 9) + newton(
            lambda x: x * x - p[1], 1
        )
    return total + brentq(lambda x: SPLINE(x) - p[2], 0, 1.5)


def filters(p):
    b, a = signal.butter(2, 0.2)
    x = signal.filtfilt(b, a, np.sin(p[0] * np.arange(64))) + signal.lfilter(
        [p[2]], [1, p[2] - 1], np.ones(64)
    )
    image = ndimage.gaussian_filter(fft.dct(x, norm="ortho").reshape(8, 8), p[1])
    return (
        distance.pdist(image)
        + TABLE(p[:2])
        + CubicSpline(TIMES, x[:9])(p[0], 1)
        + interp1d(TIMES, x[:9])(p[1])
    )


DEAR = method_and_interpolants, restarted_in_a_loop, heat_by_lines, shooting, dense, filters


@pytest.mark.parametrize(
    "program", [closure_with_a_branch, roots_in_a_loop, *[pytest.param(f, marks=slow) for f in DEAR]]
)
def test_values_and_gradients(program):
    def loss(p):
        return np.sum(np.sin(program(p)))

    compiled = lt.jit(program)
    for p in (P, P * 0.9):
        assert_allclose(compiled(p), program(p), rtol=1e-7, atol=1e-9)
    slopes = [(loss(P + step) - loss(P - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    assert_allclose(lt.grad(loss)(P), slopes, rtol=1e-4, atol=1e-5)


@slow
@pytest.mark.parametrize("program", [method_and_interpolants, roots_in_a_loop, filters])
def test_under_vmap(program):
    assert_allclose(lt.vmap(program)(np.array([P, P * 0.5])), [program(P), program(P * 0.5)], rtol=1e-7)


def test_a_solution_comes_back_as_scipys():
    def solved(p):
        return solve_ivp(lambda t, y: -p * y, (0, 4), p, dense_output=True)

    found, wanted = lt.jit(solved)(P), solved(P)
    assert isinstance(found.sol, OdeSolution)
    assert [found[key] for key in ("nfev", "message", "success")] == [wanted.nfev, wanted.message, True]
    assert_allclose(found.y, wanted.y)
    assert_allclose(found.sol(TIMES), wanted.sol(TIMES))


def test_the_function_is_called_as_often_as_by_scipy():
    def counted(p):
        calls = 0

        def height(x):
            nonlocal calls
            calls += 1
            return np.cos(x) - p[0] * x

        brentq(height, 0, 2)
        after_brent = calls
        solve_ivp(lambda t, y: height(y), (0, 9), p, t_eval=[1.0])
        return after_brent, calls

    assert lt.jit(counted)(P) == counted(P)


def test_what_has_no_rule_runs_on_the_host():
    def slope(t, y, p):
        return -p * y

    def by_lsoda(p):
        return solve_ivp(slope, (0, 4), p, "LSODA", TIMES, args=(p,)).y

    def with_a_closure(p):
        return solve_ivp(lambda t, y: -p * y, (0, 4), np.ones(3), "LSODA", TIMES).y

    def with_late_changes(p):
        total, weights = 0.0, np.ones(2)
        for k in range(2):
            total += quad(lambda x: (k + p[k]) * weights[0] * np.exp(-x * TIMES[1]), 0, 1)[0]  # noqa: B023
            weights[0] += 1
        return total + odeint(Tank(p[0]).slope, p, TIMES, tfirst=True)[-1]

    def with_a_result_object(p):
        return minimize_scalar(lambda x: np.cosh(x - p[0])).x

    for program in (by_lsoda, with_a_closure, with_late_changes, with_a_result_object):
        compiled = lt.jit(program)
        for p in (P, 2 * P):
            assert_allclose(compiled(p), program(p))


def test_a_callback_on_the_host_cannot_write_to_the_program():
    def logged(p):
        seen = []
        return quad(lambda x: seen.append(x) or p[0], 0, 1)[0] + len(seen)

    with pytest.raises(lt.LazyTensorError, match="only return its result"):
        lt.jit(logged)(P)


@slow
def test_a_solver_can_be_exported(tmp_path):
    def path(p):
        return solve_ivp(lambda t, y: -p * y, (0, 4), p, t_eval=TIMES).y * brentq(lambda x: x**3 - p[0], 0, 2)

    lt.jit(path).program(P).export_c(tmp_path)
    assert "model" in (tmp_path / "model.h").read_text()
