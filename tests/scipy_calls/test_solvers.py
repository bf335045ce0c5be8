"""solve_ivp and the root finders: SciPy's values from SciPy's steps, and their derivatives."""

import numpy as np
import pytest
from scipy import integrate, optimize

import lazytensor as lt

RATES, START, TIMES = np.array([1.1, 0.4]), np.array([3.0, 2.0]), np.array([0, 0.01, 0.02, 1.5, 2.9])
slow = pytest.mark.slow
METHODS = ["RK45", *[pytest.param(name, marks=slow) for name in ("BDF", "RK23", "DOP853", "Radau")]]


def prey(t, y, rates):
    return [y[0] * (rates[0] - rates[1] * y[1]) + np.sin(t), y[1] * (0.2 * y[0] - 0.8)]


def robertson(t, y, k):
    return [-k * y[0] + 1e4 * y[1] * y[2], k * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]


def robertson_jacobian(t, y, k):
    return [[-k, 1e4 * y[2], 1e4 * y[1]], [k, -1e4 * y[2] - 6e7 * y[1], -1e4 * y[1]], [0, 6e7 * y[1], 0]]


@pytest.mark.parametrize("method", METHODS)
def test_the_steps_are_scipys(check, method):
    """At a coarse tolerance, other steps would give other values."""

    def program(call, rates, y0, span, times, max_step):
        found = call(integrate.solve_ivp, prey, span, y0, method, times, args=(rates,), max_step=max_step)
        return found.t, found.y, found.nfev, found.njev, found.nlu, found.status, found["success"]

    check(program, RATES, START, np.array([0, 20.0]), TIMES, np.inf, rtol=1e-7)
    check(program, RATES, START, np.array([3.0, 0]), TIMES[::-1], 0.3, rtol=1e-7)


@slow
@pytest.mark.parametrize("method", METHODS)
def test_derivatives_of_a_solution(check, method):
    def program(call, rates, y0, times):
        span = times[0], times[-1]
        return call(
            integrate.solve_ivp, prey, span, y0, method, times, args=(rates,), rtol=1e-11, atol=1e-11
        ).y

    check(program, RATES, START, TIMES, wrt=(0, 1, 2), rtol=1e-8)


@slow
@pytest.mark.parametrize("method", METHODS)
def test_every_step_and_dense_output(check, method):
    def steps(call, rates):
        found = call(integrate.solve_ivp, prey, (0, 9), START, method, dense_output=True, args=(rates,))
        return found.t, found.y, found.sol(TIMES), found.sol(9.5), found.nfev

    def last(call, rates, end):
        return call(
            integrate.solve_ivp, prey, (0, end), START, method, args=(rates,), rtol=1e-11, atol=1e-11
        ).y[:, -1]

    check(steps, RATES, rtol=1e-6)
    check(last, RATES, 2.0, wrt=(0, 1), rtol=1e-8)


@slow
@pytest.mark.parametrize("method", ["BDF", "Radau"])
def test_a_stiff_problem(check, method):
    def program(call, k):
        options = {"args": (k,), "jac": robertson_jacobian, "rtol": 1e-4, "atol": [1e-8, 1e-12, 1e-8]}
        found = call(integrate.solve_ivp, robertson, (0, 1e5), [1, 0, 0], method, [1, 1e3, 1e5], **options)
        return found.y, found.nfev, found.njev, found.nlu

    check(program, 0.04, rtol=1e-7)


def test_complex_states_and_a_first_step(check):
    def program(call, w):
        return call(
            integrate.solve_ivp, lambda t, y: 1j * w * y, (0, 3), [1 + 0j], t_eval=TIMES, first_step=0.5
        ).y

    check(program, 2.0)


def test_failure_is_reported_and_never_read(call):
    def solved(y0):
        return call(integrate.solve_ivp, lambda t, y: y * y, (0, 3), y0, t_eval=TIMES)

    found, wanted = (
        lt.jit(solved)(np.ones(1)),
        integrate.solve_ivp(lambda t, y: y * y, (0, 3), [1], t_eval=TIMES),
    )
    assert (found.status, found.message, found.nfev) == (-1, wanted.message, wanted.nfev)
    np.testing.assert_allclose(found.y, wanted.y)
    with pytest.raises(RuntimeError, match="stopped short of t_eval"):
        lt.jit(lambda y0: solved(y0).y)(np.ones(1))
    with pytest.raises(ValueError, match="must be finite"):
        lt.jit(solved)(np.full(1, np.nan))
    with pytest.raises(ValueError, match="not within `t_span`"):
        lt.jit(lambda end: call(integrate.solve_ivp, lambda t, y: y, (0, end), [1], t_eval=TIMES).y)(1.0)


def test_each_lane_takes_its_own_steps_and_a_file_keeps_them(call, tmp_path):
    def path(rates):
        return call(integrate.solve_ivp, prey, (0, 3), START, t_eval=TIMES, args=(rates,)).y

    batch = np.array([RATES, 5 * RATES])
    wanted = [integrate.solve_ivp(prey, (0, 3), START, t_eval=TIMES, args=(rates,)).y for rates in batch]
    np.testing.assert_allclose(lt.vmap(path)(batch), wanted, rtol=1e-9)
    lt.jit(path).program(RATES).save(tmp_path / "path.lt")
    np.testing.assert_allclose(lt.load(tmp_path / "path.lt")(batch[1]), wanted[1], rtol=1e-9)


def kepler(x, e, mean):
    return x - e * np.sin(x) - mean


def searches(call, e, mean, **options):
    first, second = (lambda x, e, _: 1 - e * np.cos(x)), (lambda x, e, _: e * np.sin(x))
    steps = {"args": (e, mean), "tol": options.pop("tol"), **options}
    return (
        [
            call(method, kepler, -1, 5, (e, mean), steps["tol"], **options)
            for method in (optimize.brentq, optimize.bisect)
        ],
        [
            call(optimize.newton, kepler, x0, slope, fprime2=bend, **steps)
            for x0 in (2.0, np.array([1.0, 2.0]))
            for slope, bend in ((None, None), (first, None), (first, second))
        ],
    )


@slow
def test_roots(check):
    check(lambda call, e, mean: searches(call, e, mean, tol=1e-13), 0.7, 0.6, wrt=(0, 1))


@slow
@pytest.mark.parametrize("mean", [0.0, 0.3, 1.7, kepler(5.0, 0.7, 0)])
def test_roots_at_a_coarse_tolerance(check, mean):
    check(lambda call, e, mean: searches(call, e, mean, tol=0.05), 0.7, mean)
    check(lambda call, m: call(optimize.brentq, kepler, -1, 5, (0.7, m), maxiter=2, disp=False), mean)


def test_higher_derivatives_of_a_root(call):
    def cube_root(a):
        return call(optimize.brentq, lambda x: x**3 - a, 0, 5)

    np.testing.assert_allclose(lt.grad(lt.grad(lt.grad(cube_root)))(8.0), 10 / 27 * 8 ** (-8 / 3))
    np.testing.assert_allclose(lt.vmap(lt.grad(cube_root))(np.array([1.0, 8.0])), [1 / 3, 1 / 12])


def test_searches_that_fail(call):
    with pytest.raises(ValueError, match="different signs"):
        lt.jit(lambda a: call(optimize.brentq, lambda x: x * x + a, -1, 1))(1.0)
    with pytest.raises(RuntimeError, match="Failed to converge after 50"):
        lt.jit(lambda a: call(optimize.newton, lambda x: x * x + a, 0.3, lambda x: 2 * x))(1.0)
