"""Derivatives for solvers that run on the host. SciPy gives the value, and a compiled estimate its slopes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazytensor import linalg
from lazytensor import numpy as xp
from lazytensor.capture.session import active
from lazytensor.errors import Refusal, refusals
from lazytensor.functional.derive import grad, stop_gradient
from lazytensor.functional.loops import fori_loop
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.effects import has_effects
from lazytensor.graph.named_sizes import spliced
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known, only
from lazytensor.scipy.integrate import solve_ivp
from lazytensor.scipy.stand_ins import named
from lazytensor.tensor import scopes
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak, node_of

_PANELS, _POINTS = 16, 16
_ORDERS = 4  # each step of the chord method makes one more order of derivative exact


def _integral(
    _: Tensor, func: Any, a: Any, b: Any, args: Any = (), *, epsabs: Any = 0, epsrel: Any = 0, limit: Any = 0
) -> Tensor:
    """Gauss's rule, on panels that shrink towards the ends, where integrands are often singular."""
    if any(end is not None and np.isinf(end) for end in map(known, (a, b))):
        decline("an infinite range")
    points, weights = np.polynomial.legendre.leggauss(_POINTS)
    u = (np.arange(_PANELS)[:, None] + (points + 1) / 2).ravel() / _PANELS
    places, shares = (
        tensor(u * u * (3 - 2 * u)),
        tensor(np.tile(weights, _PANELS) * 3 * u * (1 - u) / _PANELS),
    )

    def add(at: Tensor, total: Tensor) -> Tensor:
        x = Tensor(node_of(a + (b - a) * places[at]), weak=True)
        return total + shares[at] * tensor(func(x, *(args if isinstance(args, tuple) else (args,)))).reshape(
            ()
        )

    return tensor(fori_loop(0, len(u), add, xp.zeros(())) * (b - a))


def _trajectory(
    _: Tensor, func: Any, y0: Any, t: Any, args: Any = (), *, tfirst: bool = False, rtol: Any = 0,
    atol: Any = 0, mxstep: Any = 0,
) -> Tensor:  # fmt: skip
    def slope(now: Tensor, y: Tensor) -> Any:
        return func(*((now, y) if tfirst else (y, now)), *args)

    t, start = tensor(t), xp.astype(xp.atleast_1d(tensor(y0)), float)
    return tensor(solve_ivp(slope, (t[0], t[-1]), start, "DOP853", t, rtol=1e-10, atol=1e-12).y).T


def _optimum(
    found: Tensor, f: Any, xdata: Any, ydata: Any, p0: Any = None, sigma: Any = None,
    absolute_sigma: Any = False, *, bounds: Any = None, maxfev: Any = 0, xtol: Any = 0, ftol: Any = 0,
) -> Tensor:  # fmt: skip
    """Where the sum of squares is level. That is far from `found` if a bound holds it back."""
    noise = tensor(1.0 if sigma is None else sigma)
    only("sigma.ndim", noise.ndim, 0, 1)
    return _root(found, grad(lambda p: xp.sum(((f(tensor(xdata), *p) - tensor(ydata)) / noise) ** 2)))


def _root(
    found: Tensor, func: Any, x0: Any = None, args: Any = (), *, xtol: Any = 0, maxfev: Any = 0
) -> Tensor:
    def heights(x: Tensor) -> Tensor:
        return tensor(func(x.copy(), *(args if isinstance(args, tuple) else (args,)))).ravel()

    def add_row(at: Tensor, rows: Tensor) -> Tensor:
        rows[at] = grad(lambda x: heights(x)[at])(found)
        return rows

    slopes = stop_gradient(fori_loop(0, len(found), add_row, xp.zeros((len(found), len(found)))))
    return tensor(fori_loop(0, _ORDERS, lambda _, x: x - linalg.solve(slopes, heights(x)), found))


# With each estimate, the share of the largest value by which it may differ from SciPy's.
_ESTIMATES: dict[str, tuple[Callable[..., Tensor], float]] = {
    "scipy.integrate.quad": (_integral, 1e-6),
    "scipy.integrate.odeint": (_trajectory, 1e-4),
    "scipy.optimize.curve_fit": (_optimum, 1e-4),
    "scipy.optimize.fsolve": (_root, 1e-6),
}


def with_slopes(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> Any:
    """The result of a host call, whose first part has derivatives if there is an estimate of it."""
    row = next((row for name, row in _ESTIMATES.items() if named(name) is function), None)
    value = result[0] if type(result) is tuple else result
    if row is None or not isinstance(value, Tensor):
        return result
    (estimate, slack), fixed = row, stop_gradient(value)
    step, count = body_parameter((), INT64, "step"), len(refusals.made or ())
    try:
        inspect.signature(estimate).bind(fixed, *args, **kwargs)
        with active().journal.region(), scopes.body("body", step):  # the callback's effects are undone
            graph, outer = enclosed([node_of(estimate(fixed, *args, **kwargs))], [step])
    except (Refusal, TypeError, ValueError):
        del (refusals.made or [])[count:]
        return result
    if any(map(has_effects, graph.nodes)):
        return result
    close = Tensor(spliced(graph, dict(zip(graph.inputs, [build.size_of(0), *outer], strict=True)))[0])
    agrees = xp.all(abs(stop_gradient(close) - fixed) <= slack * xp.max(abs(fixed)) + 1e-12)
    message = f"{function.__name__} has no derivative here: its result is not smooth, or not accurate enough"
    # The estimate has no slope by the place of a jump, but a derivative by that must still meet the check.
    close = close + xp.where(agrees, 0.0, sum(xp.sum(Tensor(x)) for x in outer if x.dtype.kind == "f"))
    # As a factor, the check is made by the derivative, and by nothing else.
    checked = close * required(xp.ones(()), agrees, ValueError, message)
    total = Tensor(
        node_of(fixed + Tensor(build.apply("variation", node_of(checked)))), is_weak(value), is_scalar(value)
    )
    return (total, *result[1:]) if type(result) is tuple else total
