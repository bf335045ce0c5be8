"""NumPy and SciPy under lazytensor's names, and the same with every result shaken by more than rounding.

How far shaking moves a result says how far rounding may. A tie, a jump or a nearly singular matrix moves it
a long way, so no function needs an error analysis of its own.
"""

import contextlib
import functools
import warnings
from random import Random
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.special

from tests.fuzz import layers
from tests.fuzz.namespaces import Idioms

SHAKE = {np.dtype("float32"): 1e-6, np.dtype("float64"): 1e-11}
MARGIN = 8  # times the furthest that any shaken run moves
_PASSED = (ModuleType, SimpleNamespace, type(np.r_), type(np.c_))


class Whole(Idioms):
    special, nn = scipy.special, SimpleNamespace(**layers.FUNCTIONS)
    constant = staticmethod(np.array)
    sliding_window_view = staticmethod(np.lib.stride_tricks.sliding_window_view)

    def __getattr__(self, name):
        return getattr(np, name)

    def minmax(self, a, axis):  # NumPy has this and the next only from 2.6
        return np.min(a, axis), np.max(a, axis)

    def top_k(self, a, k, axis, mode):
        order = np.argsort(-a if mode == "largest" else a, axis, stable=True).take(range(k), axis)
        return np.take_along_axis(a, order, axis), order

    def fori_loop(self, low, high, body, carry):
        return functools.reduce(lambda carry, step: body(step, carry), range(low, high), carry)

    def while_loop(self, goes_on, body, carry, max_steps):
        while goes_on(carry):
            carry = body(carry)
        return carry

    def scan(self, body, carry, xs, reverse=False, checkpoint=False):
        rows, order = [], slice(None, None, -1 if reverse else 1)
        for x in xs[order]:
            carry, row = body(carry, x)
            rows.append(row)
        return carry, np.stack(rows[order])

    def cond(self, taken, yes, no, x):
        return (yes if taken else no)(x)

    def vmap(self, function):
        return lambda xs: np.stack([function(x) for x in xs])


class Altered:
    """A namespace or a function, whose float results go through `alter`."""

    def __init__(self, inner, alter):
        self._inner, self._alter = inner, alter

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        return Altered(found, self._alter) if callable(found) or isinstance(found, _PASSED) else found

    def __call__(self, *args, **options):
        return self.given(self._inner(*args, **options))

    def __getitem__(self, index):
        return self.given(self._inner[index])

    def given(self, x):
        if isinstance(x, tuple | list):
            return tuple(map(self.given, x))
        is_float = isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fc" and x.size
        return self._alter(x) if is_float else x


def plain_numpy():
    return Altered(Whole(), lambda x: x)


def widened():
    """In double precision, which shows up NumPy's own error in a long float32 sum."""
    return Altered(Whole(), lambda x: x.astype(np.promote_types(x.dtype, np.float64), copy=False))


def shaken(seed, sign):
    """The two signs of a seed move every element opposite ways, so one of them crosses any jump."""
    random = Random(seed)

    def noise(shape, count):
        start = random.randrange(len(_noise()) // 2)
        found = _noise()[start : start + count]
        return (found if len(found) == count else np.resize(found, count)).reshape(shape)

    def shake(x):
        sizes = np.abs(x)
        if not np.isfinite(typical := sizes.mean()):
            sizes = np.where(np.isfinite(sizes), sizes, 0)
            typical = sizes.mean()
        way = (
            noise(x.shape, x.size) + 1j * noise(x.shape, x.size)
            if x.dtype.kind == "c"
            else noise(x.shape, x.size)
        )
        return x + (sizes + typical) * way * (sign * SHAKE.get(sizes.dtype, 0))

    return Altered(Whole(), shake)


def shadows(pairs):
    """The namespaces whose results may differ from plain NumPy's as much as lazytensor's may."""
    return [*[shaken(seed, sign) for seed in range(pairs) for sign in (1, -1)], widened()]


def distance(a, b):
    """The largest difference, which is infinite between shapes, and where either is not finite."""
    if np.shape(a) != np.shape(b):
        return np.inf
    apart = np.abs(np.subtract(a, b, dtype=np.result_type(a, b, np.float64))).max(initial=0)
    return float(apart) if np.isfinite(apart) else np.inf


@contextlib.contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


@functools.cache
def _noise():
    random, count = np.random.default_rng(0), 1 << 21
    return (random.uniform(0.5, 1, count) * random.choice([-1, 1], count)).astype(np.float32)
