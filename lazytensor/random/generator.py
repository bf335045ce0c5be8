"""The Generator: NumPy's methods and their arguments, on a stream of keys."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import numpy as namespace
from lazytensor.errors import UnsupportedAttributeError, UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, DType, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size, element_count
from lazytensor.graph.terms import Term, f
from lazytensor.graph.threefry import threefry
from lazytensor.numpy.indexing import take
from lazytensor.numpy.outputs import delivered
from lazytensor.random import rejection, sampling, variates
from lazytensor.random.distributions import Distributions
from lazytensor.random.draw import Draw, parameter, real
from lazytensor.random.variates import Noise
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.history import UNKNOWN, history_of
from lazytensor.tensor.scopes import current
from lazytensor.tensor.streams import KEY, Stream, is_numpy_generator
from lazytensor.tensor.tensor import Tensor, node_of, scalar_node


class Generator(Distributions):
    """A source of random Tensors, with the methods of `np.random.Generator` and a stream of its own.

    Passed to a compiled function or captured by one, it advances at every call, and its draws differ
    between the steps of a loop and the lanes of a `vmap`. `seed` is as for `default_rng`.
    """

    __slots__ = ()

    def __init__(self, seed: Any = None) -> None:
        if seed is None:
            self._stream = Stream(int.from_bytes(os.urandom(8)))
        else:
            self._stream = Stream(_first_key(seed), local=True)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Tensor:
        """Floats spread evenly over [0, 1)."""
        return self._standard("random", variates.uniform, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Tensor:
        """Normal floats with mean 0 and standard deviation 1."""
        return self._standard("standard_normal", variates.normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Tensor:
        """Exponential floats with mean 1. Every `method` inverts the distribution function."""
        return self._standard("standard_exponential", variates.exponential, size, dtype, out)

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Tensor:
        """Gamma floats with mean `shape`."""
        draw = self._floats("standard_gamma", size, dtype, out, shape).not_negative(shape=shape)
        values = draw.of(lambda noise, shape: rejection.gamma(noise, shape).cast(supported(dtype)))
        return delivered(values, out, casting="no")

    def _random_for(self, x: Tensor, shape: Any) -> Tensor:
        """As `random` in float32, but new at each call of a Program if `x` is."""
        draw = Draw(self._stream, shape)
        return Tensor(variates.uniform(Noise(draw.key(node_of(x)), draw.shape), FLOAT32).node)

    def _standard(self, name: str, variate: Callable[..., Term], size: Any, dtype: Any, out: Any) -> Tensor:
        values = self._floats(name, size, dtype, out).of(lambda noise: variate(noise, supported(dtype)))
        return delivered(values, out, casting="no")

    def _floats(self, name: str, size: Any, dtype: Any, out: Any, *parameters: Any) -> Draw:
        if np.dtype(dtype) not in (FLOAT32, FLOAT64):
            raise TypeError(f"{user_line()}: {name} gives float32 or float64, not {np.dtype(dtype)}")
        return Draw(self._stream, out.shape if size is None and out is not None else size, *parameters)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
        """Floats spread evenly from `low` to `high`."""
        draw = Draw(self._stream, size, low, high)
        message = "high - low range exceeds valid bounds"
        draw.require(lambda a, b: np.isfinite(1.0 * b - a), [low, high], message, OverflowError)
        draw.require(operator.le, [low, high], "high - low < 0")
        return draw.of(lambda noise, low, high: low + (high - low) * variates.uniform(noise))

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Tensor:
        """Integers from `low` up to `high`, which comes only with `endpoint`. One bound alone is `high`."""
        if np.dtype(dtype).kind not in "biu":
            raise TypeError(f"{user_line()}: integers cannot give dtype {np.dtype(dtype)}")
        dtype = supported(dtype)
        low, high = map(_whole, (0, low) if high is None else (low, high))
        bounds = [Tensor(build.constant(0)) if isinstance(x, int) else tensor(x) for x in (low, high)]
        draw = Draw(self._stream, size, *bounds)
        if 0 not in draw.shape:
            least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            draw.require(lambda x: x >= least, [low], f"low is out of bounds for {dtype}")
            draw.require(lambda x: x <= most + (not endpoint), [high], f"high is out of bounds for {dtype}")
            draw.require(
                operator.le if endpoint else operator.lt,
                [low, high],
                "low > high" if endpoint else "low >= high",
            )
        key = draw.key()
        start, end = [
            Term(
                scalar_node(x % 2**64, KEY, [Tensor(key.node)]) if isinstance(x, int) else node_of(bound)
            ).cast(KEY)
            for x, bound in zip((low, high), bounds, strict=True)
        ]
        is_short = isinstance(low, int) and isinstance(high, int) and high - low < 2**32
        span = end - start + int(bool(endpoint))
        offsets = variates.below(Noise(key, draw.shape), span, dtype.itemsize <= 4 or is_short)
        return Tensor((start + offsets).cast(dtype).node)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """A sample along an axis of `a`, or from `arange(a)`, with the chances `p`. Its order is random."""
        items, population = _population(a, axis)
        draw = Draw(self._stream, size)
        if isinstance(population, int) and population <= 0 and 0 not in draw.shape:
            raise ValueError(f"{user_line()}: a must be positive or not empty, unless no samples are taken")
        weights = [] if p is None else [_weights(draw, p, population)]
        count = 0 if replace else element_count(draw.shape)
        if not replace and count > max(int(population), 0):
            raise ValueError(f"{user_line()}: without replacement, a sample cannot exceed its population")
        if count and weights:
            draw.require(lambda x: (x > 0).sum() >= count, [p], "Fewer non-zero entries in p than size")
        key = draw.key(
            *[x.node for x in weights], build.size_of(population) if items is None else node_of(items)
        )
        if 0 in draw.shape:
            picks = build.reshape(build.iota(0), draw.shape)
        elif replace and weights:
            picks = sampling.weighted(Noise(key, draw.shape), *weights).node
        elif replace:
            picks = sampling.even(Noise(key, draw.shape), population).node
        elif weights:
            picks = build.reshape(sampling.weighted_distinct(key, count, *weights), draw.shape)
        else:
            picks = build.reshape(sampling.even_distinct(key, count, population), draw.shape)
        return Tensor(picks) if items is None else take(items, Tensor(picks), axis)

    def permutation(self, x: Any, axis: int = 0) -> Tensor:
        """`x` in a random order along `axis`, or `arange(x)` in a random order."""
        items, population = _population(x, axis)
        population = max(population, 0) if isinstance(population, int) else population
        key = Draw(self._stream, population).key(*([] if items is None else [node_of(items)]))
        order = Tensor(sampling.even_distinct(key, population, population))
        return order if items is None else take(items, order, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put the array `x` in a random order along `axis`, in place."""
        delivered(self.permutation(tensor(x), axis), x)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Tensor:
        """`x` with each line along `axis` in a random order of its own, or with all elements in one."""
        items = tensor(x)
        if axis is None:
            return delivered(self.permutation(items.ravel()).reshape(items.shape), out)
        ranks = Noise(Draw(self._stream, None).key(node_of(items)), items.shape).bits()
        order = namespace.argsort(Tensor(ranks.node), axis)
        return delivered(namespace.take_along_axis(items, order, axis=axis), out)

    def spawn(self, n_children: int) -> list[Generator]:
        """New generators, whose streams are independent of this one's and of each other's."""
        stream, numbers = self._stream, range(operator.index(n_children))
        if isinstance(stream.start, int) and current.scope.trace is None and not current.scope.positions:
            key = int(stream.take(1))
            return [Generator._of(Stream(int(threefry(key, number)))) for number in numbers]
        parent = Term(stream.record())
        return [Generator._of(Stream(f.threefry(parent, number).node, local=True)) for number in numbers]

    def __getattr__(self, name: str) -> Any:
        raise unsupported(name, of_generator=True)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._stream.start, Node):
            raise UnsupportedError(
                f"{user_line()}: a traced generator cannot be copied. Copy it before the call"
            )
        return _restored, (self._stream.start, self._stream.used)

    def __repr__(self) -> str:
        return "Generator(Threefry)"


def default_rng(seed: Any = None) -> Generator:
    """A Generator whose stream is fixed by `seed`, or without one by the operating system's entropy.

    `seed` is a non-negative integer, which may be traced, a sequence of them or a `np.random.SeedSequence`.
    A Generator is returned as it is.
    """
    return seed if isinstance(seed, Generator) else Generator(seed)


def _restored(start: int, used: int) -> Generator:
    return Generator._of(Stream(start, used))


def _first_key(seed: Any) -> int | Node:
    if isinstance(seed, Tensor) and history_of(node_of(seed)).depends_on & UNKNOWN:
        if seed.shape or seed.dtype.kind not in "iu":
            raise TypeError(f"{user_line()}: a traced seed must be one integer, not {seed.dtype}{seed.shape}")
        checked = Term(node_of(seed)).required(
            Term(node_of(seed)) >= 0, ValueError, "expected non-negative integer"
        )
        return f.threefry(0, checked.cast(KEY)).node
    if is_numpy_generator(seed):
        raise UnsupportedError(f"{user_line()}: a NumPy generator cannot be a seed: pass its integers(2**63)")
    seed = seed.tolist() if isinstance(seed, Tensor | np.ndarray | np.generic) else seed
    if not (isinstance(seed, int) and 0 <= seed < 2**64):
        sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        seed = sequence.generate_state(1, np.uint64)[0]
    return int(threefry(0, int(seed)))


def _whole(bound: Any) -> Any:
    """A bound of `integers` as a Python int or an integer array. Like NumPy, it truncates floats."""
    bound = parameter(bound)
    if not isinstance(bound, Tensor | np.ndarray | list | tuple):
        return int(bound)
    dtype: DType = bound.dtype if isinstance(bound, Tensor) else np.asarray(bound).dtype
    return bound if dtype.kind in "iu" else tensor(bound).astype(np.int64)


def _population(a: Any, axis: int) -> tuple[Tensor | None, Size]:
    """The items to pick from, if they are not just their positions, and how many there are."""
    if isinstance(a, Size):
        return None, a
    items = tensor(a)
    if items.ndim:
        return items, items.shape[one_axis(axis, items.ndim)]
    if items.dtype.kind not in "iu":
        raise np.exceptions.AxisError(
            f"{user_line()}: expected a sequence or an integer to draw from, not one {items.dtype}"
        )
    return None, operator.index(items if isinstance(a, Tensor) else a)


def _weights(draw: Draw, p: Any, population: Size) -> Term:
    given = tensor(p)
    if given.shape != (population,):
        raise ValueError(f"{user_line()}: p must have shape ({population},), not {given.shape}")
    tolerance = float(np.finfo(FLOAT32 if given.dtype == FLOAT32 else FLOAT64).eps) ** 0.5
    draw.require(lambda x: x == x, [p], "Probabilities contain NaN")
    draw.require(lambda x: ~(x < 0), [p], "Probabilities are not non-negative")
    draw.require(lambda x: abs(x.sum(dtype=FLOAT64) - 1) <= tolerance, [p], "Probabilities do not sum to 1")
    return f.stop_gradient(real(given))


def unsupported(name: str, *, of_generator: bool) -> AttributeError:
    """The error for an attribute that the Generator, or else the module, lacks."""
    owner = "lt.random.Generator" if of_generator else "lt.random"
    if name.startswith("_") or not hasattr(np.random.Generator if of_generator else np.random, name):
        return AttributeError(f"{owner} has no attribute {name!r}")
    return UnsupportedAttributeError(
        f"{user_line()}: {owner} does not support {name}. Use the methods of lt.random.default_rng(seed) "
        "that exist, or draw with NumPy outside the traced code and pass the array in"
    )
