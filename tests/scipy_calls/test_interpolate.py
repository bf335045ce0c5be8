"""scipy.interpolate, and integrals of samples, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, interpolate

import lazytensor as lt

rng = np.random.default_rng(0)
X, Y = np.cumsum(rng.uniform(0.5, 1.5, 7)), rng.normal(size=(7, 2))
INSIDE, AROUND = rng.uniform(X[0], X[-1], (2, 3)), np.array([-1, *X, *(X[1:] + X[:-1]) / 2, 20, np.nan])
slow = pytest.mark.slow


@slow
@pytest.mark.parametrize("kind", ["linear", "nearest", "nearest-up", "previous", "next", "cubic"])
def test_interp1d(check, kind):
    def program(call, x, y, at, fill="extrapolate"):
        return call(call(interpolate.interp1d, x, y, kind, -1, bounds_error=False, fill_value=fill), at)

    check(program, X[::-1], Y.T, INSIDE, wrt=(0, 1, 2) if kind in ("linear", "cubic") else ())
    check(
        lambda call, x, y, at: [program(call, x, y, at, f) for f in ("extrapolate", (1, 2))],
        X,
        Y[:, 0],
        AROUND[:-1],
    )


@slow
def test_objects_that_were_built_outside(check):
    made = [
        interpolate.interp1d(X, Y, axis=0),
        interpolate.interp1d(X, Y[:, 0], "cubic", fill_value="extrapolate"),
        interpolate.Akima1DInterpolator(X, Y),
        interpolate.CubicSpline(X, Y.T, axis=1),
    ]
    grid = interpolate.RegularGridInterpolator((X, X[::-1]), np.outer(Y[:, 0], Y[:, 1]))
    check(lambda call, at: ([call(f, at) for f in made], call(grid, at.T)), INSIDE, wrt=(0,))


def test_values_of_each_family(check):
    def program(call, y):
        curves = [call(make, X, y)(INSIDE) for make in (interpolate.interp1d, interpolate.CubicSpline)]
        return curves, call(interpolate.interpn, (X,), y, INSIDE[0]), call(integrate.simpson, y, X)

    check(program, Y[:, 0])


def test_bad_points_raise(call):
    with pytest.raises(ValueError, match="above the interpolation range"):
        lt.jit(lambda at: call(interpolate.interp1d(X, Y[:, 0]), at))(99.0)
    with pytest.raises(ValueError, match="out of bounds in dimension 1"):
        lt.jit(lambda at: call(interpolate.interpn, (X, X[:2]), Y, at))(np.array([X[1], 99.0]))
    with pytest.raises(ValueError, match="strictly increasing"):
        lt.jit(lambda x: call(interpolate.CubicSpline, x, Y)(1.0))(X[::-1])


@slow
@pytest.mark.parametrize("count", [7, 2, 3, 4])
@pytest.mark.parametrize(
    "ends",
    [
        "not-a-knot",
        "periodic",
        ((2, [1.0, 2]), "not-a-knot"),
        ("clamped", "natural"),
    ],
)
def test_cubic_spline(check, count, ends):
    def program(call, x, y, at):
        y = np.concatenate([y[:-1], y[:1]]) if ends == "periodic" else y
        spline = call(interpolate.CubicSpline, x, y, bc_type=ends)
        return spline(at), spline(at, 2), spline.derivative()(2.0), spline.integrate(1.0, at[0, 0], True)

    check(program, X[:count], Y[:count], INSIDE, wrt=(0, 1, 2) if count == 7 else (), atol=1e-10)


def test_other_cubics(check):
    def program(call, y, at):
        monotone = call(interpolate.PchipInterpolator, X, y, extrapolate=False)
        return monotone(at), call(interpolate.CubicHermiteSpline, X, y, y**2).antiderivative(2)(at)

    check(program, Y, AROUND)


@slow
@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_regular_grid(check, method):
    def program(call, x, values, at):
        made = [
            call(interpolate.RegularGridInterpolator, (x, -X[:3]), values, method, False, f)
            for f in (None, 3.0)
        ]
        return [(grid(at), grid((at[:, :1], at[:, 1])), grid(at[0])) for grid in made]

    values = rng.normal(size=(7, 3, 2))
    check(program, X, values, rng.uniform([0, -4], [9, 0], (9, 2)), wrt=(0, 1, 2))
    check(program, X, values[..., 0], np.array([[X[0], -X[2]], [np.nan, -2], [X[-1], -X[0]]]))


@slow
@pytest.mark.parametrize("count", [6, 7, 1, 2, 3, 4])
def test_integrals_of_samples(check, count):
    def program(call, x, y):
        rules = integrate.trapezoid, integrate.simpson, integrate.cumulative_trapezoid
        sums = [(call(rule, y, x, axis=0), call(rule, y.T, dx=x[0])) for rule in rules]
        return sums, call(integrate.cumulative_trapezoid, y[:, 0], x, initial=0)

    check(program, X[:count], Y[:count], wrt=(0, 1))


@pytest.mark.parametrize("kind", ["linear", "nearest", "previous"])
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_as_many_knots_as_a_mask_picks(kind, columns, check):
    from scipy.interpolate import interp1d

    def program(call, x, y):
        curve = call(interp1d, x[x > -1], y[x > -1][:, columns], kind, 0, bounds_error=False, fill_value=0.5)
        return call(curve, np.linspace(-2, 1, 7))

    rng = np.random.default_rng(0)
    check(program, rng.normal(size=15), rng.normal(size=(15, 2)), wrt=(0, 1))
