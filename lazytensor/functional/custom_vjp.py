"""Functions whose reverse-mode derivative the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lazytensor import tree
from lazytensor.capture import entry
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.variables import direction, result_tensors
from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.programs.calls import WEAK_DTYPES, as_positions
from lazytensor.programs.jit import Jitted, name_of
from lazytensor.programs.pickling import FunctionWrapper
from lazytensor.statics import Static, static_key
from lazytensor.tensor import ordering, scopes
from lazytensor.tensor.handlers import watched
from lazytensor.tensor.history import carries_gradient, history_of
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, is_weak, node_of, tensor_like

# A rule may call its own function on other arguments, whose rule does so again. Each level is one order.
_MAX_RULE_DEPTH = 2


class custom_vjp(FunctionWrapper):
    """`fn`, with the reverse-mode derivative given to `defvjp` in place of its own.

    The arguments at `nondiff_argnums`, which may be any Python values, count as constants.
    """

    def __init__(self, fn: Callable[..., Any], nondiff_argnums: int | Sequence[int] = ()) -> None:
        self.__name__ = name_of(fn)
        functools.update_wrapper(self, fn, updated=())
        self._function, self._signature = fn, _signature_of(fn)
        self._constant = as_positions(nondiff_argnums, "nondiff_argnums")
        self._compiled: Jitted | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Give the rule.

        `fwd(*args)` returns `(fn(*args), residuals)`. `bwd(*nondiff_args, residuals, cotangent)` returns a
        tuple with the cotangent of each other argument, where None stands for zeros.
        """
        for function in (fwd, bwd):
            name_of(function)
        self._compiled = Jitted(_Ruled(self._function, self._constant, fwd, bwd), private=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled is None:
            raise LazyTensorError(
                f"{user_line()}: {self.__name__} has no rule yet. Call {self.__name__}.defvjp(fwd, bwd) first"
            )
        arguments = self._by_position(args, kwargs)
        for position in self._constant:
            if not 0 <= position < len(arguments):
                raise TypeError(
                    f"{user_line()}: nondiff_argnums has {position}, but {self.__name__} got "
                    f"{len(arguments)} arguments"
                )
            arguments[position] = tree.map(_static_float, arguments[position])
        return self._compiled(*arguments)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._function, self._constant, self._compiled

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        custom_vjp.__init__(self, *state[:2])
        self._compiled = state[2]

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments as fwd gets them: by position, with the defaults filled in."""
        if self._signature is not None:
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, {name: x for name, x in kwargs.items() if name in bound.kwargs}
        if kwargs:
            raise TypeError(
                f"{user_line()}: {self.__name__} has a custom_vjp, so it cannot take the keyword-only "
                f"argument {next(iter(kwargs))!r}. Make that a positional parameter"
            )
        return list(args)


def _signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    if type(function).__module__ == "numpy":
        return None  # nobody expects `out=None` to reach fwd
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions have no signature
        return None


def _static_float(leaf: Any) -> Any:
    return Static(leaf, static_key(leaf)) if type(leaf) in WEAK_DTYPES else leaf


class _Frame(NamedTuple):
    """A rule that is being traced, as the owner of its scope."""

    rule: _Ruled
    key: Hashable  # of the arguments that fwd was given
    result: Callable[[], Any]


class _Ruled:
    """What is traced. It joins the results of `function` to a Rule, whose graph is fwd and then bwd."""

    def __init__(
        self,
        function: Callable[..., Any],
        constant: Sequence[int],
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
    ) -> None:
        self.__name__ = name_of(function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._constant, self._fwd, self._bwd = function, sorted(constant), fwd, bwd
        # The same for all that one factory makes, which a rule may call on without end.
        self._code = [getattr(each, "__code__", type(each)) for each in (function, fwd, bwd)]

    def __call__(self, /, *args: Any) -> Any:
        frames: list[_Frame] = [
            scope.owner for scope in scopes.stack() if scope.kind == "rule" and scope.owner
        ]
        for frame in reversed(frames):
            if frame.rule is self and frame.key == _key(args):
                return frame.result()  # fwd asks for what has just been computed

        args = tuple([stop_gradient(x) if at in self._constant else x for at, x in enumerate(args)])
        given = [leaf for leaf in tree.leaves(self._varying(args)) if _is_float(leaf)]
        if not given:
            return self._call(self._function, args)
        copies = [build.apply("copy", node_of(leaf)) for leaf in given]
        start = history_of(copies[0]).serial
        values, nesting = result_tensors(self._call(self._function, self._with(args, copies)), self.__name__)

        backward, captured = None, list[Node]()
        if sum(frame.rule._code == self._code for frame in frames) < _MAX_RULE_DEPTH:
            backward, captured = self._backward(args, copies, values, nesting)
        nodes = [node_of(value) for value in values]
        if backward and _draws(backward.outputs) and _draws(nodes, start):
            raise LazyTensorError(
                f"{user_line()}: {self.__name__} and its rule both draw random numbers, and would not get "
                "the same ones. Draw them before the call, and pass them as an argument"
            )
        rule = build.rule(
            self.__name__, backward, nodes, copies, captured, _closed_over(nodes, copies, start)
        )
        return nesting.unflatten(
            [Tensor(node, is_weak(value)) for node, value in zip(build.ruled(rule), values, strict=True)]
        )

    @staticmethod
    def _call(function: Callable[..., Any], args: Sequence[Any]) -> Any:
        with scopes.private():  # a write to an argument would be lost
            return entry.call_apart(function, *args)

    def _varying(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple([x for position, x in enumerate(args) if position not in self._constant])

    def _with(self, args: Sequence[Any], nodes: Sequence[Node]) -> list[Any]:
        """The arguments, with `nodes` in place of the floats that the rule gives cotangents for."""
        supply = iter(nodes)

        def replaced(leaf: Any) -> Any:
            return tensor_like(leaf, next(supply)) if _is_float(leaf) else leaf

        return [x if position in self._constant else tree.map(replaced, x) for position, x in enumerate(args)]

    def _backward(
        self,
        args: Sequence[Any],
        arguments: Sequence[Node],
        values: Sequence[Tensor],
        nesting: tree.Structure,
    ) -> tuple[Graph, list[Node]]:
        def parameters(name: str, likes: Sequence[Node | Tensor]) -> list[Input]:
            return [body_parameter(like.shape, like.dtype, f"{name} of {self.__name__}") for like in likes]

        def result() -> Any:
            return nesting.unflatten([Tensor(x, is_weak(y)) for x, y in zip(results, values, strict=True)])

        with watched(scope := scopes.body("rule")):
            cotangents, results = parameters("the cotangent", values), parameters("the result", values)
            inputs = parameters("an argument", arguments)
            args = self._with(args, inputs)
            varying = tree.flatten(self._varying(args))[1]
            leaves = tree.leaves(self._varying(args))
            scope.owner = _Frame(self, _key(args), result)
            residuals = self._residuals(self._call(self._fwd, args), values, nesting)
            constants = [args[position] for position in self._constant]
            found = entry.call_apart(
                self._bwd, *constants, residuals, nesting.unflatten(map(Tensor, cotangents))
            )
            slopes = self._cotangents(found, varying, [*map(_is_float, leaves)], inputs)
            return enclosed(ordering.closed(scope, slopes), [*cotangents, *results, *inputs])

    def _residuals(self, pair: Any, values: Sequence[Tensor], nesting: tree.Structure) -> Any:
        name = f"the fwd rule of {self.__name__}"
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"{user_line()}: {name} must return a pair (result, residuals)")
        own, structure = result_tensors(pair[0], name)
        if structure != nesting:
            raise ValueError(
                f"{user_line()}: the result is nested as {nesting}, but {name} gives {structure}"
            )
        for path, found, value in zip(nesting.paths(), own, values, strict=True):
            if found.shape != value.shape:
                raise ValueError(
                    f"{user_line()}: result{path} has shape {value.shape}, but {name} gives {found.shape}"
                )
        return pair[1]

    def _cotangents(
        self, found: Any, structure: tree.Structure, floats: Sequence[bool], inputs: Sequence[Input]
    ) -> list[Node]:
        name = f"the bwd rule of {self.__name__}"
        skeleton = structure.unflatten(range(structure.num_leaves))
        if not isinstance(found, tuple | list) or len(found) != len(skeleton):
            raise TypeError(
                f"{user_line()}: {name} must return a tuple of {len(skeleton)}: the cotangent, or None, of "
                "each argument that is not in nondiff_argnums. For one argument, write `return (slope,)`"
            )
        # None may stand for a whole container.
        parts, prefix = tree.flatten(tuple(found), is_leaf=lambda part: part is None)
        try:
            places = prefix.flatten_up_to(skeleton)
        except ValueError:
            places = None
        if places is None or any(
            p is not None and type(at) is not int for p, at in zip(parts, places, strict=True)
        ):
            raise ValueError(
                f"{user_line()}: {name} gives cotangents nested as {tree.structure(tuple(found))}, but the "
                f"arguments are nested as {structure}"
            )
        by_leaf = {place: part for part, place in zip(parts, places, strict=True) if part is not None}
        paths, leaves = structure.paths(), [leaf for leaf, is_float in enumerate(floats) if is_float]
        return [
            direction(by_leaf[leaf], x, f"result{paths[leaf]} of {name}", "its argument", any_float=True)
            if leaf in by_leaf
            else build.full(x.shape, 0, x.dtype)
            for leaf, x in zip(leaves, inputs, strict=True)
        ]


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and is_inexact(leaf.dtype)


def _key(args: Sequence[Any]) -> Hashable:
    """Equal for two calls on the very same values."""

    def identity(leaf: Any) -> Hashable:
        if isinstance(leaf, Tensor):
            return node_of(leaf)
        return static_key(leaf) if isinstance(leaf, int | float | complex | str) else id(leaf)

    leaves, structure = tree.flatten(list(args))
    return structure, tuple(map(identity, leaves))


def _closed_over(values: Sequence[Node], copies: Sequence[Node], start: int) -> list[Node]:
    """The floats from before the call that a gradient could reach from `values`, past the arguments."""

    def is_earlier(node: Node) -> bool:
        return history_of(node).serial < start

    reached = topological_order(values, copies, lambda node: is_earlier(node) or not carries_gradient(node))
    return [node for node in reached if is_earlier(node) and is_inexact(node.dtype)]


def _draws(outputs: Sequence[Node], start: int = 0) -> bool:
    """Whether `outputs` need a random draw that was recorded at serial `start` or later."""

    def is_earlier(node: Node) -> bool:
        return start > 0 and history_of(node).serial < start

    return any(
        node.op == "threefry" or (isinstance(node, Loop) and _draws(node.body.outputs))
        for node in topological_order(outputs, stops_at=is_earlier)
        if not is_earlier(node)
    )
