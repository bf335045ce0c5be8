"""The one operation behind every transform: an FFT along the last axis."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.fft import planning
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, Routine, registered
from lazytensor.graph.dtypes import Array, complex_dtype, real_dtype
from lazytensor.graph.nodes import Node, Permute
from lazytensor.graph.shapes import known

# The `norm` that gives the opposite direction the same scale.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def points_read(kind: str, n: int) -> int:
    """The length of the operand of a transform of `n` points."""
    return n // 2 + 1 if kind == "irfft" else n


def _result(x: Core, *, kind: str, n: int, norm: str) -> Core:
    if kind not in ("fft", "ifft", "rfft", "irfft") or norm not in OPPOSITE:
        raise ValueError(f"{user_line()}: there is no transform {kind!r} with norm {norm!r}")
    if type(n) is not int or n < 1 or x.shape != (points_read(kind, n),):
        raise ValueError(f"{user_line()}: {kind} of {n!r} points cannot take shape {x.shape}")
    if x.dtype.kind != ("f" if kind == "rfft" else "c"):
        raise TypeError(f"{user_line()}: {kind} cannot take dtype {x.dtype}")
    dtype = real_dtype(x.dtype) if kind == "irfft" else complex_dtype(x.dtype)
    return Core((n // 2 + 1 if kind == "rfft" else n,), dtype)


def _on_host(x: Array, *, kind: str, n: int, norm: str, axis: int = -1) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np.fft, kind)(x, n, axis, norm))


def _pullback(call: Call, cotangent: Node) -> list[Node]:
    options = dict(call.options)
    kind, n, norm = options["kind"], options["n"], OPPOSITE[str(options["norm"])]
    assert isinstance(n, int)
    if kind == "rfft":
        halved = _scale_mirrored(build.conj(cotangent), n, 0.5)
        return [build.call(FOURIER, halved, kind="irfft", n=n, norm=norm)]
    if kind == "irfft":
        return [
            _scale_mirrored(build.conj(build.call(FOURIER, cotangent, kind="rfft", n=n, norm=norm)), n, 2)
        ]
    return [call.replaced([cotangent])]  # its matrix is symmetric


def _scale_mirrored(half: Node, n: int, factor: float) -> Node:
    """Scale the frequencies in half of a spectrum that stand for their negatives too."""
    weights = np.ones(n // 2 + 1, half.dtype)
    weights[1 : (n + 1) // 2] = factor
    return build.apply("multiply", half, build.constant(weights))


def _as_routine(count: int, x: Core, *, kind: str, n: int, norm: str) -> Routine:
    count *= math.prod(known(x.shape[1:]))
    return planning.routine(kind, n, norm, real_dtype(x.dtype), count)._replace(batched_last=len(x.shape) - 1)


def _without_moving(call: Call) -> Node | None:
    """The transform of a transposed array as one along another axis, whose result is in the array's order."""
    [x] = call.operands
    if not isinstance(x, Permute) or x.axes[-1] == len(x.axes) - 1:
        return None
    [source], axis = x.operands, x.axes[-1]
    shape = (*source.shape[:axis], call.shape[-1], *source.shape[axis + 1 :])
    along = replace(call, operands=(source,), shape=shape, function=_from_the_end(len(shape) - axis))
    return build.permute(along, x.axes)


@functools.cache
def _from_the_end(rank: int) -> ArrayOp:
    """The transform along the first of the last `rank` axes. It exists only between passes and kernels."""

    def result(x: Core, **options: Any) -> Core:
        shape, dtype = _result(Core(x.shape[:1], x.dtype), **options)
        return Core((*shape, *x.shape[1:]), dtype)

    return ArrayOp(
        "fourier", (rank,), functools.partial(_on_host, axis=-rank), result, as_routine=_as_routine
    )


FOURIER = registered(
    ArrayOp(
        "fourier",
        (1,),
        _on_host,
        _result,
        pullback=_pullback,
        as_routine=_as_routine,
        rewritten=_without_moving,
    )
)
