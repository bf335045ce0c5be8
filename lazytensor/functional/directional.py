"""`jvp` and `vjp`: the product of a function's Jacobian with a vector, from either side."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lazytensor import tree
from lazytensor.bounded_cache import BoundedCache
from lazytensor.capture import entry, private
from lazytensor.errors import user_line
from lazytensor.functional.variables import direction, fresh_variables, result_tensors, without_aux
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.effects import effects_in
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Node
from lazytensor.programs.jit import Jitted, name_of
from lazytensor.statics import Identity
from lazytensor.tensor import ordering
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, is_weak, node_of
from lazytensor.transforms.forward import pushforward
from lazytensor.transforms.residuals import deferred_pullback

_compiled: BoundedCache[Jitted] = BoundedCache(32)


def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fn(*primals)` and its derivative along `tangents`, which match `primals` in nesting, shape and dtype.

    With `has_aux`, `fn` returns `(value, aux)`, and this `(value, tangent, aux)`. It is traced and compiled
    as by `jit`, and the traces are kept for the functions most lately used.
    """
    for name, given in (("primals", primals), ("tangents", tangents)):
        if not isinstance(given, tuple | list):
            raise TypeError(
                f"{user_line()}: {name} must be a tuple with one item for each argument, not a "
                f"{type(given).__name__}. Write lt.jvp(f, (x,), (v,))"
            )
    return _jitted(_Jvp, fn, has_aux)(tuple(primals), tuple(tangents))


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`fn(*primals)`, and the function from a cotangent of that to a tuple with one for each of `primals`.

    With `has_aux`, `fn` returns `(value, aux)`, and this `(value, function, aux)`. The function keeps what
    it needs of this run, so it may be called many times, and after the arrays have changed.
    """
    value, kept, aux = _jitted(_Vjp, fn, has_aux)(primals)
    backward = functools.partial(kept.backward, kept.residuals)
    vars(backward)["run"] = ordering.take_kept_run()  # whose effects it replays
    return (value, backward, aux) if has_aux else (value, backward)


def _jitted(kind: type[_Jvp | _Vjp], function: Callable[..., Any], has_aux: bool) -> Jitted:
    key = (kind.__name__, Identity(function), bool(has_aux))
    found = _compiled.get(key)
    if found is None:
        found = Jitted(kind(function, has_aux), private=True)
        if not current.scope.is_traced:  # else it runs in place, and may hold traced values
            _compiled.put(key, found)
    return found


class _Product:
    def __init__(self, function: Callable[..., Any], has_aux: bool) -> None:
        self.__name__ = name_of(function)
        self._function, self._has_aux = function, has_aux

    def _variables(self, primals: tuple[Any, ...]) -> tuple[list[Tensor], tree.Structure]:
        return tree.flatten(tuple([fresh_variables(each, position) for position, each in enumerate(primals)]))

    def _run(self, arguments: tuple[Any, ...], primals: Any) -> tuple[list[Tensor], tree.Structure, Any]:
        with private.standing_for(arguments, primals):
            result = entry.call_plainly(self._function, *arguments)
        value, aux = without_aux(result, self._has_aux, self.__name__)
        return *result_tensors(value, self.__name__), aux


class _Jvp(_Product):
    def __call__(self, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
        variables, structure = self._variables(primals)
        rows = zip(structure.paths(), variables, structure.flatten_up_to(tangents, "tangents"), strict=True)
        given = {
            node_of(x): direction(t, node_of(x), f"tangents{path}", f"primals{path}", is_weak(x))
            for path, x, t in rows
        }
        outputs, nesting, aux = self._run(structure.unflatten(variables), primals)

        # A loop that aux reads is the one that now carries tangents.
        beside = [node_of(leaf) for leaf in tree.leaves(aux) if isinstance(leaf, Tensor)]
        equals, found = pushforward([node_of(y) for y in outputs], given, beside)
        supply = iter([*equals, *found])
        value = nesting.unflatten([Tensor(next(supply), is_weak(y)) for y in outputs])
        aux = tree.map(
            lambda leaf: Tensor(next(supply), is_weak(leaf)) if isinstance(leaf, Tensor) else leaf, aux
        )
        tangent = nesting.unflatten([Tensor(next(supply), is_weak(y)) for y in outputs])
        return (value, tangent, aux) if self._has_aux else (value, tangent)


@dataclass
class _Kept:
    """Part of a trace's result. As a static field, `backward` is kept with the trace."""

    residuals: list[Any]
    backward: Jitted = field(metadata={"static": True})


class _Vjp(_Product):
    def __call__(self, primals: tuple[Any, ...]) -> Any:
        variables, structure = self._variables(primals)
        nodes = [node_of(x) for x in variables]
        outputs, nesting, aux = self._run(structure.unflatten(variables), primals)
        residuals, graph = deferred_pullback([node_of(y) for y in outputs], nodes)
        if any(effects_in(graph.nodes)):
            ordering.keep_run()
        backward = _Backward(self.__name__, graph, [is_weak(y) for y in outputs], nesting, structure)
        kept = _Kept([*map(Tensor, residuals)], Jitted(backward, private=True))
        return nesting.unflatten(outputs), kept, aux


class _Backward:
    def __init__(
        self, name: str, graph: Graph, weak: list[bool], results: tree.Structure, primals: tree.Structure
    ) -> None:
        self.__name__ = f"the vjp of {name}"
        self._graph, self._weak, self._results, self._primals = graph, weak, results, primals

    def __call__(self, residuals: list[Tensor], cotangent: Any) -> Any:
        inputs = self._graph.inputs
        given: dict[Node, Node] = {
            node: node_of(residual)
            for node, residual in zip(inputs[len(self._weak) :], residuals, strict=True)
        }
        leaves = self._results.flatten_up_to(cotangent, "cotangent")
        for node, path, leaf, weak in zip(inputs, self._results.paths(), leaves, self._weak, strict=False):
            if is_inexact(node.dtype):  # the others are never read
                given[node] = direction(leaf, node, f"cotangent{path}", f"result{path}", weak)
        return self._primals.unflatten(map(Tensor, spliced(self._graph, given)))
