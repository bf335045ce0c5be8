"""Input arrays, each described by a few words so that a failing program can be printed whole."""

import tempfile

import numpy as np

LAYOUTS = (
    "c",
    "fortran",
    "permuted",
    "reversed",
    "stepped",
    "window",
    "broadcast",
    "unaligned",
    "swapped",
    "read-only",
    "memmap",
    "dlpack",
    "array-like",
)
WRITABLE_LAYOUTS = tuple(x for x in LAYOUTS if x not in ("broadcast", "read-only", "dlpack", "array-like"))


def data(shape, dtype, fill="whole", layout="c", seed=0):
    """An input. `fill` is whole, real, spiked, extreme, or a range for indices to come from."""
    random = np.random.default_rng(seed)
    values = np.array(_values(random, shape, np.dtype(dtype), fill), dtype)
    return _laid_out(random, values, layout)


def plain(given):
    """The ndarray behind an input."""
    return given.array if isinstance(given, _Foreign) else np.asarray(given)


def _values(random, shape, dtype, fill):
    if isinstance(fill, range):
        return random.integers(fill.start, fill.stop, shape)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = [_values(random, shape, values.real.dtype, fill) for _ in range(2)]
        return values
    if dtype.kind == "b":
        return random.random(shape) < (0.5 if fill == "whole" else random.choice([0.001, 0.5, 0.999]))
    if fill == "real" and dtype.kind == "f":
        return random.standard_normal(shape)
    if fill == "real":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    # Sums and products of small whole numbers are exact in any order, so one wrong term shows.
    values = np.array(random.integers(0 if dtype.kind == "u" else -4, 5, shape), dtype)
    if dtype.kind == "f":
        values = values * random.choice([-1, 1], shape)  # so that zeros have both signs
    share = {"whole": 0, "spiked": min(0.2, 4 / max(values.size, 1)), "extreme": 0.6}[fill]
    return np.where(random.random(shape) < share, random.choice(_extremes(dtype), shape), values)


def _extremes(dtype):
    if dtype.kind != "f":
        info = np.iinfo(dtype)
        ends = [info.min, info.min + 1, info.max - 1, info.max, info.max // 2 + 1]
        return np.array([*ends, 0, info.bits - 1, info.bits, -1 if info.min else 1], dtype)
    info = np.finfo(dtype)
    ends = [np.nan, np.inf, info.max, info.tiny, info.tiny / 8, info.smallest_subnormal, info.eps]
    sizes = np.array([*ends, 0, 0.5, 1, 1.5, 2.5, 90, 1e6 + 0.5, 2**31, 2**63, 1e22], dtype)
    return np.concatenate([sizes, -sizes])


def _laid_out(random, values, layout):
    shape, dtype, rank = values.shape, values.dtype, values.ndim
    some_axes = np.flatnonzero(random.random(rank) < 0.6).tolist()

    def cut(chosen, others=slice(None)):
        return (*[chosen if axis in some_axes else others for axis in range(rank)], ...)

    match layout:
        case "c":
            return values
        case "broadcast":
            return np.broadcast_to(values[cut(slice(1))], shape)
        case "read-only":
            values.flags.writeable = False
            return values
        case "dlpack":
            return _Dlpack(values)
        case "array-like":
            return _ArrayLike(values)
        case "fortran":
            room = np.empty(shape, dtype, order="F")
        case "permuted":
            order = random.permutation(rank)
            room = np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
        case "reversed":
            room = np.empty(shape, dtype)[cut(slice(None, None, -1))]
        case "stepped":
            step = int(random.choice([2, 3, -2]))
            sizes = [size * abs(step) if axis in some_axes[-2:] else size for axis, size in enumerate(shape)]
            del some_axes[:-2]
            room = np.full(sizes, 99, dtype)[cut(slice(None, None, step))]
        case "window":
            room = np.full([size + 3 for size in shape], 99, dtype)[cut(slice(1, -2), slice(3, None))]
        case "unaligned":
            room = np.ndarray(shape, dtype, np.empty(values.nbytes + 1, np.uint8), offset=1)
        case "swapped":
            room = np.empty(shape, dtype.newbyteorder())
        case "memmap":
            with tempfile.TemporaryFile() as file:
                room = np.memmap(file, dtype, "w+", shape=(values.size + 1,))[1:].reshape(shape)
    room[...] = values
    return room


class _Foreign:
    def __init__(self, array):
        self.array = array


class _Dlpack(_Foreign):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class _ArrayLike(_Foreign):
    def __array__(self, dtype=None, copy=None):
        return np.array(self.array, dtype, copy=copy)
