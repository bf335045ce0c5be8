"""The one operation behind every transform: NumPy's FFT along the last axis, as a host step."""

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, registered
from lazytensor.graph.dtypes import Array, complex_dtype, real_dtype
from lazytensor.graph.nodes import Node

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


def _on_host(x: Array, *, kind: str, n: int, norm: str) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np.fft, kind)(x, n, norm=norm))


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


FOURIER = registered(ArrayOp("fourier", (1,), _on_host, _result, pullback=_pullback))
