"""Calls of any Python callable while a program runs, with real values in place of Tensors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, Origin, Refusal, user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import Core
from lazytensor.graph.dtypes import BOOL, INT64, Array, supported
from lazytensor.graph.effects import HOST_CALL
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import known
from lazytensor.tensor import ordering
from lazytensor.tensor.arrays import has_own_arithmetic
from lazytensor.tensor.deferred import Caught, Template, Text, exception_like
from lazytensor.tensor.tensor import Tensor, node_of

_NUMBERS = (bool, int, float, complex)


class Failure(NamedTuple):
    """`error` is what Python would have raised, on a run where the bool scalar `happens` is true."""

    happens: Tensor
    error: BaseException


class _Leaf(NamedTuple):
    """An array or number among the results."""

    core: Core
    weak: bool
    scalar: bool

    @classmethod
    def of(cls, value: Any) -> _Leaf | None:
        if isinstance(value, Tensor):
            return cls(Core(value.shape, value.dtype), value._weak, value._is_scalar)
        if has_own_arithmetic(type(value)):  # a mask would be lost
            return None
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            return cls(Core(value.shape, supported(value.dtype)), False, isinstance(value, np.generic))
        return cls(Core((), np.dtype(type(value))), True, True) if type(value) in _NUMBERS else None


class _HostAction:
    """It gives the results that have elements, the arguments that are written to, and a failure's code."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        template: Template,
        like: Any,
        written: Sequence[int],
        catches: Sequence[type[Exception]],
    ) -> None:
        self._function, self._name, self._template, self._written = function, name, template, written
        self._errors: Any = np.geterr()
        self._line: Origin | None = user_line()
        self._catches, self.caught = catches, threading.local()
        self._is_ignored = like is None
        leaves, self.structure = tree.flatten(like)
        self.expected = [_Leaf.of(leaf) or leaf for leaf in leaves]

    def __call__(self, *operands: Array) -> list[Array]:
        arrays = [np.array(operand) for operand in operands]  # the callable may keep them
        args, kwargs = self._template.filled(arrays)
        try:
            with np.errstate(**self._errors):
                found = self._function(*args, **kwargs)
        except tuple(self._catches) as error:
            if isinstance(error, Refusal):
                raise
            self.caught.message = Caught(error)
            code = 1 + [isinstance(error, kind) for kind in self._catches].index(True)
            zeros = [
                np.zeros(known(x.core.shape), x.core.dtype) for x in self.expected if isinstance(x, _Leaf)
            ]
            return [x for x in (*zeros, *[arrays[at] for at in self._written], np.array(code)) if x.size]
        for at, (array, operand) in enumerate(zip(arrays, operands, strict=True)):
            if array.ndim and at not in self._written and array.tobytes() != operand.tobytes():
                raise LazyTensorError(
                    f"{self._line}: {self._name} wrote to an array that it was given, which it did not do "
                    "when it was traced. Pass it a copy, or call a form of it that returns its result"
                )
        results = [] if self._is_ignored else self._checked(found)
        results += [arrays[at] for at in self._written] + [np.array(0)] * bool(self._catches)
        return [x for x in results if x.size]

    def _checked(self, found: Any) -> list[Array]:
        leaves, structure = tree.flatten(found)
        if structure != self.structure and repr(structure) != repr(self.structure):  # it may make a class
            raise self._mismatch("a result nested as", structure, self.structure)
        arrays = []
        for leaf, expected in zip(leaves, self.expected, strict=True):
            if not isinstance(expected, _Leaf):
                if leaf is not expected and not (type(leaf) is type(expected) and leaf == expected):
                    raise self._mismatch("the value", repr(leaf), repr(expected))
            elif (actual := _Leaf.of(leaf)) is None or actual.core != expected.core:
                given = _described(actual.core) if actual else type(leaf).__name__
                raise self._mismatch("a result of type", given, _described(expected.core))
            else:
                arrays.append(np.array(leaf, expected.core.dtype))
        return arrays

    def _mismatch(self, what: str, found: object, expected: object) -> LazyTensorError:
        return LazyTensorError(
            f"{self._line}: {self._name} gave {what} {found}, but gave {expected} when it was traced. A "
            "host call must give numbers of the same shapes and dtypes at each run: pad or convert its "
            "result, or call it outside the compiled function"
        )


def _described(core: Core) -> str:
    return f"{core.dtype}{list(core.shape)}"


def name_of(function: Any) -> str:
    return str(
        getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    )


def host_call(
    function: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    result_like: Any = None,
    *,
    writes: Sequence[Tensor] = (),
    name: str | None = None,
    catches: Sequence[type[Exception]] = (),
) -> Any:
    """Call `function` when the program runs, in order with the other effects. What it raises, the call does.

    `result_like` is a result to go by: its arrays and numbers become Tensors, and the rest must stay equal.
    With None, the result is ignored. `writes` are the Tensors among the arguments that the function changes.
    With `catches`, this gives the result and a Failure for each of those classes, in place of raising.
    """
    effects, name = ordering.current(), name or name_of(function)
    template, tensors = Template.of((tuple(args), dict(kwargs or {})))
    written = [next(at for at, x in enumerate(tensors) if x is target) for target in writes]
    action = _HostAction(function, name, template, result_like, written, catches)
    cores = [leaf.core for leaf in action.expected if isinstance(leaf, _Leaf)]
    cores += [Core(x.shape, x.dtype) for x in writes] + [Core((), INT64)] * bool(catches)
    slot, actions = effects.slot(action), cast(list[_HostAction], effects.actions)
    found = iter(_results(effects, slot, name, [node_of(x) for x in tensors], cores))
    leaves = [Tensor(next(found), x.weak, x.scalar) if isinstance(x, _Leaf) else x for x in action.expected]
    for target in writes:
        target[...] = Tensor(next(found))
    result = action.structure.unflatten(leaves)
    if not catches:
        return result
    code = Tensor(next(found))
    message = Text(lambda at: actions[at].caught.message, Tensor(build.size_of(slot), weak=True))
    vars(message).update(is_caught=True, key=id(actions))  # a loop carries all such failures as one kind
    return result, [
        Failure(code == at, exception_like(kind, (message,), {})) for at, kind in enumerate(catches, 1)
    ]


def _results(
    effects: ordering.Effects, slot: int, name: str, operands: Sequence[Node], cores: Sequence[Core]
) -> list[Node]:
    def step(part: int, given: Sequence[Node], result: Core) -> Node:
        return effects.step(HOST_CALL, given, result, slot=slot, part=part, label=name)

    filled = [core for core in cores if 0 not in core.shape]
    if len(filled) > 1:
        # Each part has the operands too, so that a derivative finds that it depends on them.
        ticket = step(0, operands, Core((), INT64))
        found = [step(part, [ticket, *operands], core) for part, core in enumerate(filled, 1)]
    else:
        found = [step(0, operands, filled[0] if filled else Core((), BOOL))]
    supply = iter(found)
    return [build.full(core.shape, 0, core.dtype) if 0 in core.shape else next(supply) for core in cores]
