"""The functions of polynomials that need linear algebra. As in NumPy, they are at the top level."""

from typing import Any

import numpy as np

from lazytensor import linalg
from lazytensor.errors import user_line
from lazytensor.graph.shapes import may_agree
from lazytensor.graph.terms import Term
from lazytensor.linalg.operands import value_now
from lazytensor.numpy import creation
from lazytensor.numpy.checks import required
from lazytensor.numpy.joining import concat
from lazytensor.numpy.matrices import vander
from lazytensor.numpy.padding import pad
from lazytensor.numpy.searching import trim_zeros
from lazytensor.numpy.stacking import atleast_1d
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, is_known, node_of, size_value

__all__ = ["polyfit", "roots"]


def roots(p: Any) -> Tensor:
    """The zeros of a polynomial. Under a trace they are complex, and `p[0]` must not be zero."""
    found: Tensor = atleast_1d(p)
    if found.ndim != 1:
        raise ValueError(f"{user_line()}: roots needs a vector of coefficients, not shape {found.shape}")
    at_zero = 0
    if is_known(found):
        whole, found = trim_zeros(found, "f"), trim_zeros(found)
        at_zero = len(whole) - len(found)
    if len(found) < 2:
        return creation.zeros(at_zero)
    top = -(found[None, 1:] / found[0])
    companion = concat([top, creation.eye(len(found) - 2, len(found) - 1, dtype=top.dtype)])
    zeros = linalg.eigvals(companion)
    known = None if found.dtype.kind == "c" else value_now(Term(node_of(zeros)))
    return pad(zeros if known is None or known.imag.any() else zeros.real, (0, at_zero))


def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: bool | str = False
) -> Any:
    """The polynomial of degree `deg` nearest to the points in least squares, for each column of `y`.

    `w` weights the residuals. `full` adds `lstsq`'s other results and `rcond`, and `cov` the covariance.
    """
    at, heights, terms = tensor(x) + 0.0, tensor(y) + 0.0, int(deg) + 1
    weights = creation.ones_like(at) if w is None else tensor(w) + 0.0
    if terms < 1:
        raise ValueError(f"{user_line()}: a degree must not be negative, but is {deg}")
    is_shaped = at.ndim == weights.ndim == 1 and heights.ndim in (1, 2) and at.shape != (0,)
    if not is_shaped or not all(may_agree(at.shape[0], each.shape[0]) for each in (weights, heights)):
        raise TypeError(
            f"{user_line()}: polyfit needs vectors x and w, not empty, with an element for each row of y, "
            f"but the shapes of x, y and w are {at.shape}, {heights.shape} and {weights.shape}"
        )
    count = size_value(at.shape[0])
    rcond = count * np.finfo(at.dtype).eps if rcond is None else rcond
    powers = vander(at, terms) * weights[:, None]
    # Columns of one length keep the problem well conditioned.
    lengths = linalg.norm(powers, axis=0)
    lengths = required(lengths, count > 0, TypeError, "polyfit needs a vector x that is not empty")
    powers = powers / lengths
    scaled, residuals, rank, singular = linalg.lstsq(powers, (heights.T * weights).T, rcond)
    found = (scaled.T / lengths).T
    if full:
        return found, residuals, rank, singular, rcond
    if not cov:
        return found
    if cov != "unscaled":
        powers = required(
            powers, count > terms, ValueError, f"scaling the covariance needs more than {terms} points"
        )
    spread = linalg.inv(powers.T @ powers) / (lengths[:, None] * lengths)
    noise = 1 if cov == "unscaled" else residuals / (count - terms)
    return found, (spread if heights.ndim == 1 else spread[:, :, None]) * noise
