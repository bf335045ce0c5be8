"""The rows of the op table for special functions. Their slopes are written so that no tail cancels."""

import dataclasses
import math
from typing import Any

from lazytensor.graph import special_values
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.graph.special_values import BERNOULLI, FAR


def _row(name: str, slope: Any, cost: int) -> None:
    OPS[name] = ScalarOp(
        name,
        getattr(special_values, name),
        f"lt_{name}_{{t}}({{0}})",
        lambda f, y, a: (slope(f, y, a),),
        cost=cost,
        exact=False,
    )


def _log_ndtr_curvature(f: Any, slope: Any, x: Any) -> Any:
    """-slope (x + slope). On the far left that sum cancels, and is Laplace's continued fraction instead."""
    start, depth = (-3, 22) if x.dtype.itemsize == 4 else (-5, 32)
    rest = 0
    for k in range(depth, 1, -1):
        rest = k / (rest - x)
    excess = 1 / (rest - x)
    return f.where(f.less(x, start), (rest - excess) * excess - 1, -f.chain(slope, x + slope))


def _trigamma(f: Any, _: Any, x: Any) -> Any:
    """Steps up to where the asymptotic series holds, after a reflection of negative arguments."""
    is_negative = f.less(x, 0)
    w = f.where(is_negative, 1 - x, x)
    steps = FAR // 2 if x.dtype.itemsize == 4 else FAR
    inverse = 1 / (w + steps)
    series = 0
    for number in reversed(BERNOULLI.values()):
        series = (series + number) * inverse * inverse
    total = inverse * (1 + (inverse / 2 + series))
    for k in reversed(range(steps)):
        total = total + f.square(1 / (w + k))
    return f.where(is_negative, f.square(math.pi / f.sin(math.pi * (x - f.rint(x)))) - total, total)


_row("erfc", lambda f, y, a: -2 / math.sqrt(math.pi) * f.exp(-a * a), 60)
_row("ndtr", lambda f, y, a: 1 / math.sqrt(2 * math.pi) * f.exp(-0.5 * a * a), 60)
_row("log_ndtr", lambda f, y, a: f.log_ndtr_slope(a), 90)
_row("log_ndtr_slope", _log_ndtr_curvature, 70)
_row("logit", lambda f, y, a: 1 / (a * (1 - a)), 50)
_row("gammaln", lambda f, y, a: f.digamma(a), 110)
_row("digamma", _trigamma, 100)
# The sigmoid, with a dearer slope that keeps its digits where the value rounds to 1.
OPS["expit"] = dataclasses.replace(OPS["sigmoid"], name="expit", partials=lambda f, y, a: (y * f.expit(-a),))
