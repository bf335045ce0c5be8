"""Recording a call of a NumPy or Python generator's method, as draws in C or else as a host call."""

from __future__ import annotations

import copy
import inspect
import itertools
import math
import operator
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, ranges
from lazytensor.graph.array_ops import Core
from lazytensor.graph.dtypes import FLOAT64, INT64, Array, is_inexact
from lazytensor.graph.effects import DRAW, HOST_CALL
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, Size, SymbolicSize, broadcast_shapes, is_static, known
from lazytensor.graph.terms import Term, f
from lazytensor.runtime.generators import NumpyLoan, PythonLoan, Sampler, bit_generator_of
from lazytensor.tensor import ordering
from lazytensor.tensor.deferred import Template
from lazytensor.tensor.history import UNKNOWN, history_of
from lazytensor.tensor.host_calls import host_call
from lazytensor.tensor.kept import value_kept
from lazytensor.tensor.samplers import RECIPES, Meaning, Recipe, change_in, real
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, as_tensor, is_known, node_of, tensor_like

_SETTERS = frozenset(("seed", "set_state", "setstate"))
_UNSUPPORTED = frozenset(("get_state", "getstate", "spawn", "bytes", "randbytes"))
# The position and the name of a parameter, and whether it is a scale and not a location.
_PATHWISE = {
    "gamma": (1, "scale", True),
    "rayleigh": (0, "scale", True),
    "gammavariate": (1, "beta", True),
    "weibullvariate": (0, "alpha", True),
    "vonmises": (0, "mu", False),
    "vonmisesvariate": (0, "mu", False),
}


class _Draws:
    """What the NumPy backend does for a sampler's slot."""

    def __init__(self, generator: Any, meaning: Meaning, core: Core, count: int) -> None:
        self._generator, self._meaning, self.core, self._count = generator, meaning, core, count

    def __call__(self, *operands: Array) -> list[Array]:
        [packed] = operands
        parameters = [np.array(packed[..., at]) for at in range(self._count)]
        found = self._meaning(self._generator, *parameters, self.core.shape)
        return [np.asarray(found, self.core.dtype)]


class _Drawing:
    def __init__(self, generator: Any, name: str, shape: Shape) -> None:
        self._generator, self._name, self.shape, self._effects = generator, name, shape, ordering.current()

    def check(self, holds: Term, message: str, error: type[Exception] = ValueError) -> None:
        everywhere = build.reduce("logical_and", holds.node, range(len(holds.shape)))
        self._effects.advance(
            build.require(self._effects.last, build.reshape(everywhere, ()), error, message)
        )

    def draw(self, sampler: Sampler, meaning: Meaning, *parameters: Term) -> Term:
        if not is_static(self.shape):
            return self._in_a_loop(sampler, meaning, parameters)
        effects, generator, count = self._effects, self._generator, math.prod(known(self.shape))
        core = Core(self.shape, INT64 if sampler.form.is_integer else FLOAT64)
        shape = self.shape if any(x.shape for x in parameters) else ()
        columns = [build.reshape(build.broadcast(_constant(x.node), shape), (*shape, 1)) for x in parameters]
        packed = build.concat(columns, len(shape)) if columns else effects.last
        in_c = sampler.is_available and effects.is_ordered
        key = id(generator), sampler, self.shape, in_c
        if (slot := effects.slots.get(key)) is None:
            slot = effects.slots[key] = effects.slot(_Draws(generator, meaning, core, len(parameters)))
            if in_c:
                kind = PythonLoan if isinstance(generator, random.Random) else NumpyLoan
                loan: Any = effects.shared.setdefault(id(generator), kind(generator))
                loan.add(slot, sampler)
        options = {"slot": slot, "part": 0, "label": self._name}
        if not in_c:
            return Term(effects.step(HOST_CALL, [packed], core, **options))
        step = len(parameters) if shape else 0
        return Term(
            effects.step(DRAW, [packed], core, span=count, form=int(sampler.form), step=step, **options)
        )

    def _in_a_loop(self, sampler: Sampler, meaning: Meaning, parameters: Sequence[Term]) -> Term:
        """A number of draws that only the run knows."""
        effects, total = self._effects, build.element_total(self.shape)
        flat = (build.run_time_size(total),)
        columns = [
            build.reshape(build.broadcast(x.node, self.shape), flat) if x.shape else x.node
            for x in parameters
        ]
        before = effects.last
        for node in (before, total, *columns):
            history_of(node)  # which makes them older than the body
        step, token = body_parameter((), INT64, "step"), body_parameter((), INT64, "token")
        effects.advance(token)
        given = [Term(build.gather(x, [step], checked=False) if x.shape else x) for x in columns]
        value = _Drawing(self._generator, self._name, ()).draw(sampler, meaning, *given)
        body, outer = enclosed([effects.last, value.node], [step, token])
        last, stack = build.results(build.loop("draws", body, total, [before], (), outer, length=None))
        effects.advance(last)
        return Term(build.reshape(build.resize(stack, flat), self.shape))


def _constant(node: Node) -> Node:
    return build.apply("stop_gradient", node) if is_inexact(node.dtype) else node


def called(generator: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`getattr(generator, name)(*args, **kwargs)`, when the program runs."""
    label = f"{type(generator).__name__}.{name}"
    if name in _SETTERS:
        return host_call(getattr(generator, name), args, kwargs, name=label)
    if name in _UNSUPPORTED:
        raise LazyTensorError(f"{user_line()}: {label} cannot be compiled. Call it outside the function")
    args, kwargs = tree.map(_as_value, (tuple(args), dict(kwargs)))
    if name in _SELECTIONS and args and not _is_count(args[0]):
        found = _SELECTIONS[name](generator, name, args[0], args[1:], dict(kwargs))
        if found is not NotImplemented:
            return found
    if name == "multivariate_normal":
        return _multivariate_normal(generator, *args, **kwargs)
    recipe = RECIPES[type(generator)].get(name)
    bound = recipe and _bound(recipe, args, kwargs)
    if recipe and bound and (found := _of_run_time_size(generator, name, recipe, bound)) is not None:
        return found
    for x in tree.leaves((args, kwargs)):
        known(x.shape if isinstance(x, Tensor) else ())  # the result's shape may follow it
    like = _example(generator, name, args, kwargs)
    if recipe and bound and np.size(like):
        shape, dtype = np.shape(like), np.asarray(like).dtype
        if (term := recipe(_Drawing(generator, label, shape), *args, **kwargs)) is not None:
            is_array = isinstance(like, np.ndarray)
            return Tensor(
                build.cast(term.node, dtype), not isinstance(like, np.generic) and not is_array, not is_array
            )
    out = kwargs.get("out")
    if out is not None:
        host_call(getattr(generator, name), args, kwargs, writes=[_writable(out, label)], name=label)
        return out
    if not all(isinstance(leaf, np.ndarray | np.generic | int | float) for leaf in tree.leaves(like)):
        raise _not_numbers(label)
    fixed, named = tree.map(_without_gradient, (args, kwargs))
    found = host_call(getattr(generator, name), fixed, named, like, name=label)
    return _with_slope(found, name, args, kwargs)


def _with_slope(found: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A host call's draws, which move with their location or grow with their scale."""
    position, keyword, is_scale = _PATHWISE.get(name, (len(args), "", False))
    if not isinstance(given := args[position] if position < len(args) else kwargs.get(keyword), Tensor):
        return found
    draws, parameter = Term(node_of(found)), real(given)
    fixed = Term(_constant(parameter.node))
    slope = f.where(f.equal(fixed, 0), 0.0, draws / fixed) if is_scale else 1
    return tensor_like(found, (draws + change_in(parameter) * slope).node)


def _multivariate_normal(
    generator: Any, mean: Any, cov: Any, size: Any = None, *rest: Any, **options: Any
) -> Tensor:
    """With a fixed `cov`, it is standard draws times the factor that NumPy takes."""
    name, mean = "multivariate_normal", as_tensor(mean)
    zeros = np.zeros(known(mean.shape))
    like = _example(generator, name, (zeros, np.eye(len(zeros)), size, *rest), options)
    if Tensor in map(type, tree.leaves(cov)):
        label = f"{type(generator).__name__}.{name}"
        draws = host_call(getattr(generator, name), (zeros, cov, size, *rest), options, like, name=label)
        return cast(Tensor, mean + draws)
    matrix, method = np.array(cov, FLOAT64), options.get("method", "svd")
    _example(generator, name, (zeros, matrix, None, *rest), options)  # which checks it
    if method == "cholesky":
        factor = np.linalg.cholesky(matrix).T
    elif method == "eigh":
        sizes, vectors = np.linalg.eigh(matrix)
        factor = (vectors * np.sqrt(abs(sizes))).T
    else:
        left, sizes, right = np.linalg.svd(matrix)
        factor = np.sqrt(sizes)[:, None] * (left.T if isinstance(generator, np.random.Generator) else right)
    return cast(Tensor, mean + called(generator, "standard_normal", (like.shape,), {}) @ factor)


def _without_gradient(leaf: Any) -> Any:
    return tensor_like(leaf, _constant(node_of(leaf))) if isinstance(leaf, Tensor) else leaf


def _as_value(leaf: Any) -> Any:
    return Tensor(build.size_of(leaf), weak=True) if isinstance(leaf, SymbolicSize) else leaf


def _bound(recipe: Recipe, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(recipe).bind(None, *args, **kwargs)
    except TypeError:
        return None


def _of_run_time_size(
    generator: Any, name: str, recipe: Recipe, bound: inspect.BoundArguments
) -> Tensor | None:
    """The draws, if their shape depends on data."""
    key = "shape" if name in ("rand", "randn") else "size"
    given, (args, kwargs) = bound.arguments.get(key), (bound.args[1:], bound.kwargs)
    if given is None:
        shape = broadcast_shapes((), *[x.shape for x in bound.arguments.values() if isinstance(x, Tensor)])
    else:
        shape = tuple(map(_size, given if isinstance(given, tuple | list) else [given]))
    if is_static(shape):
        return None
    shapes = [np.shape(x) for x in bound.arguments.values() if isinstance(x, np.ndarray) and given is None]
    bound.arguments[key] = (1,) if key == "shape" else None
    dtype = np.asarray(_example(generator, name, bound.args[1:], bound.kwargs)).dtype
    drawing = _Drawing(generator, f"{type(generator).__name__}.{name}", broadcast_shapes(shape, *shapes))
    found = recipe(drawing, *args, **kwargs)
    return None if found is None else Tensor(build.cast(found.node, dtype))


def _size(value: Any) -> Size:
    if not isinstance(value, Tensor) or is_known(value):
        return operator.index(value)
    if value.shape or value.dtype.kind not in "iu":
        raise TypeError(f"{user_line()}: a size must be an integer, not {value.dtype}{list(value.shape)}")
    length = Term(node_of(value, INT64))
    if ranges.interval(length.node)[0] >= 0:
        return build.run_time_size(length.node)
    return build.run_time_size(
        length.required(length >= 0, ValueError, "negative dimensions are not allowed").node
    )


def _example(generator: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A result from another generator, which also checks the arguments. Traced ones get likely values."""
    spare = np.random.default_rng(0) if isinstance(generator, np.random.Generator) else type(generator)(0)
    template, tensors = Template.of((tuple(args), dict(kwargs)))

    def result(guess: Callable[[int, Tensor], float]) -> Any:
        arrays = [
            np.full([n if type(n) is int else 1 for n in x.shape], guess(at, x), x.dtype)
            if history_of(node_of(x)).depends_on & UNKNOWN
            else np.array(value_kept(node_of(x)))
            for at, x in enumerate(tensors)
        ]
        given, named = template.filled(arrays)
        return getattr(spare, name)(
            *given, **{k: copy.copy(x) if k == "out" else x for k, x in named.items()}
        )

    found: list[Any] = []
    errors: list[Exception] = []
    for guess in _GUESSES if tensors else _GUESSES[:1]:
        try:
            found.append(result(guess))
            if len(found) == 2:
                break
        except (ValueError, OverflowError, ZeroDivisionError) as error:
            errors.append(error)
    if not found:
        if tensors:
            raise LazyTensorError(
                f"{user_line()}: cannot tell what {name} gives for these run-time arguments ({errors[0]}). "
                "Pass Python numbers, or draw outside the compiled function"
            )
        raise errors[0]
    if len({tuple(map(np.shape, tree.leaves(each))) for each in found}) > 1:
        raise LazyTensorError(
            f"{user_line()}: the number of values that {name} draws is known only at run time. Draw them one "
            "at a time in a loop, or make that number a Python int"
        )
    return found[0]


_GUESSES: Sequence[Callable[[int, Tensor], float]] = (
    lambda at, x: (
        1 / max(int(x.shape[-1]), 1) if x.shape and is_static(x.shape) and is_inexact(x.dtype) else at + 1
    ),
    lambda at, x: (at + 1) / 4 if is_inexact(x.dtype) else at + 2,
    lambda at, x: at + 3,
    lambda at, x: 0,
    lambda at, x: (at + 1) << 12 if x.dtype == INT64 else at + 4,  # above or below a fixed bound
    lambda at, x: (at - 8) << 12 if x.dtype == INT64 else at + 5,
)


def _not_numbers(label: str) -> LazyTensorError:
    return LazyTensorError(
        f"{user_line()}: {label} would pick among values that are not numbers or arrays. Draw a position, "
        "and branch on that"
    )


def _writable(target: Any, label: str) -> Tensor:
    if not isinstance(target, Tensor):
        raise LazyTensorError(
            f"{user_line()}: {label} cannot write to this {type(target).__name__} in compiled code. Make it "
            "an array, or draw positions with permutation(n)"
        )
    return target


def _is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) or (isinstance(value, Tensor) and not value.shape)


def _population(items: Any, name: str) -> Tensor:
    if isinstance(items, range):
        items = np.arange(items.start, items.stop, items.step)
    if not all(
        isinstance(x, Tensor | int | float | complex) or getattr(x, "dtype", np.dtype("O")).kind in "biufc"
        for x in tree.leaves(items)
    ):
        raise _not_numbers(name)
    return as_tensor(items)


def _taken(items: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    found: Tensor = items[(*itertools.repeat(slice(None), axis % items.ndim), positions)]
    return found


def _choice(generator: Any, name: str, items: Any, rest: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Positions are drawn, and the items are then read, so that a derivative reaches them."""
    table = _population(items, name)
    if not isinstance(generator, random.Random):
        axis = kwargs.pop("axis", 0)
        found = _taken(table, called(generator, name, (table.shape[axis], *rest), kwargs), axis)
        return found.copy()  # one row too
    if not len(table):
        raise IndexError("Cannot choose from an empty sequence")
    return _like_items(_taken(table, called(generator, "randrange", (len(table),), {})), items)


def _like_items(found: Tensor, items: Any) -> Tensor:
    is_number = isinstance(items, list | tuple | range) and all(
        type(x) in (int, float, bool) or (isinstance(x, Tensor) and x._weak) for x in items
    )
    return Tensor(node_of(found), weak=True) if is_number else found


def _permutation(
    generator: Any, name: str, items: Any, rest: Sequence[Any], kwargs: dict[str, Any]
) -> Tensor:
    table, [axis] = _population(items, name), rest or [kwargs.get("axis", 0)]
    count = int(table.shape[axis])
    if not isinstance(generator, random.Random):
        return _taken(table, called(generator, "permutation", (count,), {}), axis)

    def order() -> Array:
        generator.shuffle(positions := list(range(count)))
        return np.array(positions, INT64)

    return _taken(table, host_call(order, (), None, np.zeros(count, INT64), name="Random.shuffle"))


def _shuffle(generator: Any, name: str, items: Any, rest: Sequence[Any], kwargs: dict[str, Any]) -> None:
    _writable(items, name)[...] = _permutation(generator, name, items, rest, kwargs)


def _several(generator: Any, name: str, items: Any, rest: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not any(isinstance(x, Tensor) and is_inexact(x.dtype) for x in tree.leaves(items)):
        return NotImplemented
    table = _population(items, name)
    if name == "permuted":
        places = np.arange(math.prod(known(table.shape))).reshape(known(table.shape))
        out, found = kwargs.pop("out", None), table.reshape(-1)[called(generator, name, (places,), kwargs)]
        if out is not None:
            _writable(out, name)[...] = found
        return found if out is None else out
    positions = called(generator, name, (range(len(table)), *rest), kwargs)
    return [_like_items(table[at].copy(), items) for at in positions]


_SELECTIONS: dict[str, Callable[..., Any]] = {
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
    **dict.fromkeys(("choices", "sample", "permuted"), _several),
}


def made(constructor: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A generator that is made within traced code, which starts anew whenever the program gets here."""
    if any(type(x) in RECIPES for x in args):
        return constructor(*args, **kwargs)  # `default_rng` gives back a generator that it is given
    if any(isinstance(x, np.random.BitGenerator) for x in (*args, *kwargs.values())):
        raise LazyTensorError(
            f"{user_line()}: a generator cannot be made from a bit generator in compiled code. Make it "
            "outside the function, or write np.random.default_rng(seed)"
        )
    template, tensors = Template.of((tuple(args), dict(kwargs)))
    given, named = copy.deepcopy(template.filled([np.zeros(known(x.shape), x.dtype) for x in tensors]))
    generator = constructor(*given, **named)

    def restart(*given: Any, **named: Any) -> None:
        new = constructor(*given, **named)
        if isinstance(new, random.Random):
            generator.setstate(new.getstate())
        elif isinstance(new, np.random.RandomState):
            generator.set_state(new.get_state(legacy=False))
        else:  # with its seeds, from which SciPy spawns others
            bit_generator_of(generator).__setstate__(new.bit_generator.__getstate__())

    effects = ordering.current()
    effects.locks[:] = effects.locks or [threading.RLock()]  # all calls share the one object
    host_call(restart, args, kwargs, name=constructor.__name__)
    return generator
