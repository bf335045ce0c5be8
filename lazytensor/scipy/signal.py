"""`scipy.signal`: recursive filters, convolutions and the analytic signal."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import fft
from lazytensor import numpy as xp
from lazytensor.functional.loops import scan
from lazytensor.graph import build
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known, only, sized, whole
from lazytensor.scipy.spectral import periodogram, welch
from lazytensor.scipy.stand_ins import named
from lazytensor.scipy.stencils import along, correlated, extended, part
from lazytensor.scipy.trends import detrend, savgol_filter
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "detrend", "fftconvolve", "filtfilt", "hilbert",
    "lfilter", "lfilter_zi", "oaconvolve", "periodogram", "savgol_filter", "sosfilt", "sosfilt_zi",
    "sosfiltfilt", "welch",
]  # fmt: skip

_MAX_SCALAR_DELAYS = 24  # a longer filter keeps its state in an array


def _vector(coefficients: Any) -> Tensor:
    found = sized(xp.atleast_1d(tensor(coefficients)))
    if found.ndim != 1:
        decline("coefficients that are not a vector")
    return found


def _filter_dtype(*arrays: Any) -> np.dtype[Any]:
    dtype = np.result_type(*[tensor(x).dtype for x in arrays if x is not None])
    if dtype.kind not in "fc" or dtype == np.float16:
        decline(f"filtering {dtype}")
    return dtype


def _normalised(b: Tensor, a: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    """Coefficients of one length, of which `a[0]` is 1."""
    b, a, length = xp.astype(b, dtype), xp.astype(a, dtype), max(len(b), len(a))
    lead = required(a[0], a[0] != 0, ValueError, "the first coefficient of the denominator must not be 0")
    b, a = (extended(each / lead, 0, 0, length - len(each), "constant") for each in (b, a))
    return b, a


def _advanced(b: Sequence[Any], a: Sequence[Any], delays: Sequence[Any], x: Any) -> tuple[list[Any], Any]:
    """One sample through the transposed direct form II."""
    y = delays[0] + b[0] * x
    fed = [delay + x * tap for delay, tap in zip(delays[1:], b[1:], strict=False)] + [x * b[-1]]
    return [each - y * tap for each, tap in zip(fed, a[1:], strict=True)], y


def _recursion(b: Tensor, a: Tensor, samples: Tensor, delays: Tensor) -> tuple[Tensor, Tensor]:
    """The last state and the output, with time and the delays along the first axis."""

    def step(state: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        y = state[0] + b[0] * x
        later = extended(state[1:], 0, 0, 1, "constant")
        return later + x * along(b[1:], 0, state.ndim) - y * along(a[1:], 0, state.ndim), y

    if len(delays) > _MAX_SCALAR_DELAYS:
        return scan(step, delays, samples)
    last, output = scan(functools.partial(_advanced, list(b), list(a)), list(delays), samples)
    return xp.stack(last), output


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x = _vector(b), _vector(a), sized(x)
    dtype, axis, is_recursive = _filter_dtype(b, a, x, zi), one_axis(axis, x.ndim), len(a) > 1
    (b, a), x = _normalised(b, a, dtype), xp.astype(x, dtype)
    order, size = len(b) - 1, int(x.shape[axis])
    shape = build.resized(x.shape, axis, order)
    given = shape if zi is None else tensor(zi).shape
    if (
        len(given) != x.ndim
        or given[axis] != order
        or any(n not in (1, shape[at]) for at, n in enumerate(given))
    ):
        decline("zi of this shape")
    delays = xp.broadcast_to(xp.astype(0 if zi is None else tensor(zi), dtype), shape)
    if is_recursive:
        last, y = _recursion(b, a, xp.moveaxis(x, axis, 0), xp.moveaxis(delays, axis, 0))
        last, y = xp.moveaxis(last, 0, axis), xp.moveaxis(y, 0, axis)
    else:
        full = _direct(x, along(b, axis, x.ndim), "full")
        full = full if zi is None else full + extended(delays, axis, 0, size, "constant")
        last, y = part(full, axis, size, None), part(full, axis, 0, size)
    return y.copy() if zi is None else (y.copy(), last.copy())


def lfilter_zi(b: Any, a: Any) -> Tensor:
    b, a = _vector(b), _vector(a)
    dtype = np.result_type(b.dtype, a.dtype)
    b, a = _normalised(b, a, dtype if dtype.kind in "fc" else float)
    gain = b.sum() / required(a.sum(), a.sum() != 0, ValueError, "the filter has a pole at z = 1")
    return xp.cumsum((b - gain * a)[:0:-1])[::-1].copy()


def _sections(sos: Any) -> Tensor:
    found = sized(xp.atleast_2d(tensor(sos)))
    if found.ndim != 2 or found.shape[1] != 6:
        decline("sections of this shape")
    return required(found, xp.all(found[:, 3] == 1), ValueError, "sos[:, 3] should be all ones")


def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    def step(states: list[list[Tensor]], sample: Tensor) -> tuple[list[list[Tensor]], Tensor]:
        after = []
        for (b0, b1, b2, _, a1, a2), (first, second) in zip(rows, states, strict=True):
            y = b0 * sample + first
            after.append([b1 * sample + second - a1 * y, b2 * sample - a2 * y])
            sample = y
        return after, sample

    sections, x = _sections(sos), sized(x)
    dtype, axis = _filter_dtype(sections, x, zi), one_axis(axis, x.ndim)
    shape = (len(sections), *build.resized(x.shape, axis, 2))
    delays = xp.zeros(shape, dtype) if zi is None else xp.astype(tensor(zi), dtype)
    if delays.shape != shape:
        decline("zi of this shape")
    rows = [list(row) for row in xp.astype(sections, dtype)]
    start = [list(pair) for pair in xp.moveaxis(delays, axis + 1, 1)]
    last, y = scan(step, start, xp.moveaxis(xp.astype(x, dtype), axis, 0))
    y = xp.moveaxis(y, 0, axis).copy()
    return y if zi is None else (y, xp.stack([xp.stack(pair, axis) for pair in last]))


def sosfilt_zi(sos: Any) -> Tensor:
    states, gain = [], xp.ones((), _sections(sos).dtype)
    for row in _sections(sos):
        states.append(gain * lfilter_zi(row[:3], row[3:]))
        gain = gain * row[:3].sum() / row[3:].sum()
    return xp.stack(states)


def _both_ways(
    run: Callable[..., Any], steady: Tensor, x: Tensor, axis: int, padtype: Any, edge: int
) -> Tensor:
    """Filter forwards and then backwards, each time from the steady state for the first sample."""
    only("padtype", padtype, "odd", "even", "constant", None)
    size, edge = int(x.shape[axis]), edge if padtype else 0
    if not 0 <= edge < size:
        decline("padding as long as the signal")
    y = extended(x, axis, edge, edge, "nearest" if padtype == "constant" else "mirror")
    if padtype == "odd" and edge:
        head = 2 * part(x, axis, 0, 1) - part(y, axis, 0, edge)
        y = xp.concat([head, x, 2 * part(x, axis, -1, None) - part(y, axis, -edge, None)], axis)
    state = steady.reshape(*steady.shape[:-1], *build.resized((1,) * x.ndim, axis, steady.shape[-1]))
    for _ in range(2):
        y = xp.flip(run(y, axis, state * part(y, axis, 0, 1))[0], axis)
    return part(y, axis, edge, edge + size)


def filtfilt(
    b: Any, a: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None, method: str = "pad"
) -> Tensor:
    only("method", method, "pad")
    b, a, x = _vector(b), _vector(a), sized(x)
    if max(len(a), len(b)) < 2:
        decline("a filter with no state")
    edge = 3 * max(len(a), len(b)) if padlen is None else whole(padlen)
    run = functools.partial(lfilter, b, a)
    return _both_ways(run, lfilter_zi(b, a), x, one_axis(axis, x.ndim), padtype, edge)


def sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Tensor:
    x, sections, values = sized(x), _sections(sos), known(sos)
    if padlen is None and padtype:
        if values is None:
            decline("padding whose length depends on traced sections: give padlen")
        unused = np.sum(np.atleast_2d(values)[:, [2, 5]] == 0, axis=0).min()
        padlen = 3 * (2 * len(sections) + 1 - unused)
    run = functools.partial(sosfilt, sections)
    return _both_ways(run, sosfilt_zi(sections), x, one_axis(axis, x.ndim), padtype, whole(padlen or 0))


def _pair(in1: Any, in2: Any, mode: str, axes: Sequence[int] | None = None) -> tuple[Tensor, Tensor]:
    """The operands of a convolution. For "valid", the one that holds the other comes first."""
    only("mode", mode, "full", "same", "valid")
    x, w = sized(in1), sized(in2)
    if x.ndim != w.ndim or "b" in (x.dtype.kind, w.dtype.kind):
        decline("these operands")
    spare = [int(x.shape[axis]) - int(w.shape[axis]) for axis in (range(x.ndim) if axes is None else axes)]
    if mode != "valid" or min(spare, default=0) >= 0:
        return x, w
    if max(spare) > 0:
        decline("operands of which neither holds the other")
    return w, x


def _kept(size: int, width: int, mode: str) -> slice:
    """The part of a full convolution that a mode keeps."""
    start = {"full": 0, "same": (width - 1) // 2, "valid": width - 1}[mode]
    return slice(start, start + size if mode == "same" else size + width - 1 - start)


def _direct(x: Tensor, w: Tensor, mode: str, ends: str = "constant", value: Any = 0) -> Tensor:
    x = xp.astype(x, np.result_type(x.dtype, w.dtype))
    if x.ndim == 1 and (mode != "same" or len(x) >= len(w)):
        return xp.convolve(x, w, mode)
    for axis, (size, width) in enumerate(zip(map(int, x.shape), map(int, w.shape), strict=True)):
        kept = _kept(size, width, mode)
        x = extended(x, axis, width - 1 - kept.start, kept.stop - size, ends, value)
    return correlated(x, xp.flip(w))


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Tensor:
    x, w = _pair(in1, in2, mode, ())
    given = [one_axis(axis, x.ndim) for axis in (range(x.ndim) if axes is None else np.atleast_1d(axes))]
    spread = [axis for axis in range(x.ndim) if 1 not in (x.shape[axis], w.shape[axis])]
    if not given or any(axis not in given and x.shape[axis] != w.shape[axis] for axis in spread):
        decline("these axes")
    axes = [axis for axis in spread if axis in given]  # along the others, a product is a convolution
    x, w = _pair(x, w, mode, axes)
    if axes:
        x, w = (
            xp.astype(y, np.result_type(y.dtype, np.float32) if y.dtype.kind in "fc" else float)
            for y in (x, w)
        )
        is_real = "c" not in (x.dtype.kind, w.dtype.kind)
        forth, back = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
        lengths = [_smooth(int(x.shape[axis]) + int(w.shape[axis]) - 1) for axis in axes]
        y = back(forth(x, lengths, axes) * forth(w, lengths, axes), lengths, axes)
    else:
        y = x * w
    for axis, (size, width) in enumerate(zip(map(int, x.shape), map(int, w.shape), strict=True)):
        if axis in axes or (mode == "same" and size == 1):
            kept = _kept(size, width, mode)
            y = part(y, axis, kept.start, kept.stop)
    return y


def _smooth(least: int) -> int:
    """The first even length from `least` on that has only small factors."""
    return min(odd << max(((least - 1) // odd).bit_length(), 1) for odd in (1, 3, 5, 9, 15, 25))


def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Tensor:
    return fftconvolve(in1, in2, mode, axes)


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    only("method", method, "auto", "direct", "fft")
    x, w = _pair(in1, in2, mode)
    dtype = np.result_type(x.dtype, w.dtype)
    if method == "auto":  # SciPy's choice, since it decides how far a NaN spreads
        blanks = [np.broadcast_to(np.zeros((), y.dtype), tuple(map(int, y.shape))) for y in (x, w)]
        method = named("scipy.signal.choose_conv_method")(*blanks, mode)
    if method == "direct" or dtype.kind in "iu":
        return _direct(x, w, mode)
    return xp.astype(fftconvolve(x, w, mode), dtype)


def _reversed(w: Any) -> Tensor:
    flipped = xp.flip(sized(w))
    return xp.conj(flipped) if flipped.dtype.kind == "c" else flipped


def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    return convolve(in1, _reversed(in2), mode, method)


def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Tensor:
    ends = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}
    only("boundary", boundary, *ends)
    x, w = _pair(in1, in2, mode)
    if x.ndim != 2 or np.ndim(fillvalue) or tensor(fillvalue).dtype.kind == "c":
        decline("these operands")
    return _direct(x, w, mode, ends[boundary], fillvalue)


def correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Tensor:
    """It centres an even kernel on the other side than `correlate` does, as a mirrored convolution would."""
    mirrored = convolve2d(xp.flip(sized(in1)), xp.flip(_reversed(in2)), mode, boundary, fillvalue)
    return xp.flip(mirrored).copy()


def hilbert(x: Any, N: Any = None, axis: int = -1) -> Tensor:
    x = sized(x)
    axis = one_axis(axis, x.ndim)
    size = int(x.shape[axis])
    n = size if N is None else whole(N)
    if x.dtype.kind == "c" or n < 1:
        decline("a complex or empty signal")
    x = xp.astype(x, np.result_type(x.dtype, np.float32) if x.dtype.kind == "f" else float)
    x = extended(part(x, axis, 0, n), axis, 0, max(n - size, 0), "constant")
    # The real part is the signal, so two real transforms do for two complex ones.
    spectrum = fft.rfft(x, axis=axis)
    turned = fft.irfft(_complex(spectrum.imag, -spectrum.real), n, axis)
    return _complex(xp.where(xp.isnan(turned), turned, x), turned)


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    return Tensor(build.apply("complex", node_of(real), node_of(imag)))
