"""A graph with fixed inputs and nested outputs, as `compile` and `jit` make and calls run."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lazytensor import backends, tree
from lazytensor.backends import Executable
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.caching import cached_property
from lazytensor.capture.guards import State
from lazytensor.capture.outer import MAX_CONSTANT_BYTES
from lazytensor.error_state import Errors, end_operation
from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.named_sizes import bound, spliced
from lazytensor.graph.nodes import Input, Node, View
from lazytensor.graph.shapes import Size, check_addressable
from lazytensor.programs import write_back
from lazytensor.programs.calls import WEAK_DTYPES
from lazytensor.programs.captured import Captured
from lazytensor.programs.with_effects import WithEffects
from lazytensor.serialize.blueprint import nodes_within
from lazytensor.tensor import scopes, unknown
from lazytensor.tensor.arrays import as_result, fresh, has_own_arithmetic, is_array_like, readable
from lazytensor.tensor.escapes import captured_by, note_results
from lazytensor.tensor.evaluation import peek
from lazytensor.tensor.history import DATA, Sources, history_of
from lazytensor.tensor.kept import copies
from lazytensor.tensor.ordering import Effects
from lazytensor.tensor.scopes import Trace
from lazytensor.tensor.streams import KEY, RandomSource, Share, must_record, renewed_keys
from lazytensor.tensor.tensor import Tensor, as_tensor, is_weak, node_of
from lazytensor.transforms.float_checks import with_float_checks

# Runs the plan, or gives None for a call that is not like the one that it was made for.
Shortcut = Callable[..., Sequence[Array] | None]


class RunFailed(Exception):
    """A run of a computation that writes to outer state or an argument has raised."""

    def __init__(self, error: Exception, computation: Computation) -> None:
        self.error, self.computation = error, computation


def is_result_leaf(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind not in "biufcU":
        return False
    is_array = is_array_like(leaf) and not has_own_arithmetic(type(leaf))
    return (
        is_array or isinstance(leaf, str | float | complex) or (isinstance(leaf, int) and abs(leaf) < 2**63)
    )


def _frozen(value: Any) -> Node:
    array = fresh(peek(value) if isinstance(value, Tensor) else value)
    return build.constant(array) if array.nbytes <= MAX_CONSTANT_BYTES else build.data(array)


def output_leaves(outputs: Any) -> tuple[list[Tensor | str], tree.Structure]:
    """The leaves of a result: strings as they are, and arrays and numbers as Tensors."""
    leaves, structure = tree.flatten(outputs)
    for position, leaf in enumerate(leaves):
        if not is_result_leaf(leaf):
            raise UnsupportedError(
                f"{user_line()}: result{structure.paths()[position]} is a {type(leaf).__name__}. Return "
                "arrays, numbers and strings, alone or in tuples, lists, dicts, named tuples and dataclasses"
            )
    return [leaf if isinstance(leaf, str) else as_tensor(leaf) for leaf in leaves], structure


def sized(graph: Graph, sizes: Mapping[str, int]) -> Graph:
    """The graph with these values for its named sizes, if all its arrays can then exist."""
    graph = bound(graph, sizes)
    for node in nodes_within(graph):
        check_addressable(node.shape, node.dtype.itemsize)
    return graph


@dataclass(slots=True)
class Variant:
    """What runs a computation for one set of strides and named sizes, and the warm path to it."""

    executable: Executable
    shortcut: Shortcut | None = None


class Computation:
    """`arguments` are given at each call. The data of other lazy arrays in the graph is read afresh.

    `generators` has the positions of the arguments that are random generators, with the keys that a call
    takes from each. `renewed` has the inputs for the keys of captured generators. `written` has, by position,
    the last values of the arguments that are written to, which follow the graph's other outputs.
    With `effects`, their token is the last of those others, and the address of their run the last input.
    """

    def __init__(
        self,
        arguments: Sequence[Input],
        outputs: Any,
        trace: Trace | None = None,
        generators: Mapping[int, int] | None = None,
        written: Mapping[int, Node] | None = None,
        renewed: dict[Input, Share] | None = None,
        effects: Effects | None = None,
    ) -> None:
        leaves, structure = output_leaves(outputs)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        self.arguments = tuple(arguments)
        self.written = {position: arguments[position].name for position in written or ()}
        self.effects, token = effects, [effects.last] if effects else []
        self.recorded = Graph([*map(node_of, tensors), *token, *(written or {}).values()], arguments)
        self.generators, self.renewed = generators or {}, renewed or renewed_keys(self.recorded.nodes, trace)
        self.draws = bool(self.generators or self.renewed)
        self.unbound = [node for node in self._other_inputs(self.recorded) if node.value is None]
        self._trace = trace
        end_operation()
        self.captured = Captured()
        self.structure = structure
        self.results = [leaf if isinstance(leaf, str) else is_weak(leaf) for leaf in leaves]
        self._weak = [is_weak(tensor) for tensor in tensors]
        self.nest, self.pack = _nester(structure, leaves), _packer(structure, leaves)
        self._variants: BoundedCache[Variant] = BoundedCache(128, MAX_CACHED_NODES)

    def _other_inputs(self, graph: Graph) -> list[Input]:
        others = [node for node in graph.nodes[len(self.arguments) :] if node not in self._run]
        return [node for node in others if isinstance(node, Input) and node not in self.renewed]

    @property
    def _run(self) -> list[Input]:
        return [self.effects.run] if self.effects else []

    def snapshot(self, state: State) -> Computation:
        """For a Program: a copy with no check, in which the outer values are those of `state` for good."""
        other, captured, (values, references) = copy.copy(self), self.captured, state
        other.captured = replace(captured, check=None, inputs=0, references=references)
        # It cannot be traced again, so it lets the error of a run that writes only to arguments pass.
        other.captured.saved, other.captured.first_write = (), captured.effect and captured.first_write
        other._variants = self._variants.mapped(lambda old: Variant(old.executable))
        if captured.inputs and not captured.effect:
            other.arguments, fixed = self.arguments[: -captured.inputs], self.arguments[-captured.inputs :]
            with scopes.child("internal", trace=self._trace):
                given: dict[Node, Node] = {x: _frozen(value) for x, value in zip(fixed, values, strict=True)}
                other.recorded = Graph(substituted(self.recorded.outputs, given), other.arguments)
                for node in other.recorded.outputs:
                    history_of(node)
            other._variants = BoundedCache(128, MAX_CACHED_NODES)
            vars(other).pop("graph", None)
        return other

    @cached_property
    def graph(self) -> Graph:
        """What a call runs. Its inputs are the arguments, the renewed keys, and then lazy arrays' data."""
        if self.unbound:
            unknown.refuse_foreign(self.unbound[0])
        graph = self.recorded
        if outer := self._outer_work():
            values = map(build.data, copies(outer))
            graph = Graph(spliced(graph, dict(zip(outer, values, strict=True))), self.arguments)
        graph = with_float_checks(graph)
        others = [*self.renewed, *self._other_inputs(graph), *self._run]
        return Graph(graph.outputs, [*self.arguments, *others]) if others else graph

    def _outer_work(self) -> list[Node]:
        """Pending work of captured Tensors whose data cannot change: it is done once, not at each call."""
        if self._trace is None:
            return []
        inside = [node for node in self.recorded.nodes if history_of(node).trace is self._trace]
        found: dict[Node, None] = {}
        for node in (*[operand for user in inside for operand in user.operands], *self.recorded.outputs):
            history = history_of(node)
            if history.trace is not self._trace and history.depends_on == DATA:
                while isinstance(node, View):
                    node = node.operands[0]
                if node.operands:
                    found[node] = None
        return list(found)

    @property
    def held(self) -> list[Array]:
        """The data for the inputs that follow the arguments and the renewed keys."""
        others = self.graph.inputs[len(self.arguments) + len(self.renewed) :]
        return [node.value for node in others if node.value is not None]

    def shares(self, values: Sequence[Any]) -> dict[int, Share]:
        """For a call on `values`, the stream behind each input that is a key, by the input's position."""
        passed = {at: Share(values[at]._stream, keys) for at, keys in self.generators.items()}
        return passed | dict(enumerate(self.renewed.values(), len(self.arguments)))

    def must_record(self, values: Sequence[Any]) -> bool:
        """Whether a call on `values` gives Tensors."""
        if Tensor in map(type, values):
            return True
        return self.draws and must_record([share.stream for share in self.shares(values).values()])

    def inputs(self, values: list[Any], *, advance: bool = True) -> list[Array]:
        """The arrays for a run on `values`. Without `advance` they only show the inputs' layout."""
        held = [readable(array) for array in self.held]
        values = [np.array(x) if type(x) in WEAK_DTYPES else x for x in values]
        if self.draws:
            shares, values = self.shares(values), [*values, *self.renewed]
            for position, (stream, keys) in shares.items():
                values[position] = stream.take(keys) if advance else np.zeros((), KEY)
        return values + held

    def variant(
        self, arrays: Sequence[Array] | None, sizes: Mapping[str, int], errors: Errors = frozenset()
    ) -> Variant:
        """The one for these named sizes, and for inputs laid out as `arrays`, or else in C order.

        `errors` raise whatever the state was when it was traced.
        """
        strides = None if arrays is None else tuple([array.strides for array in arrays])
        key = (strides, errors, *sizes.values())
        found = self._variants.get(key)
        if found is None:
            graph, written = sized(self.graph, sizes), tuple(self.written)
            graph = with_float_checks(graph, errors) if errors else graph
            if self.effects:
                found = Variant(WithEffects(graph, strides, written, self.effects))
            else:
                found = Variant(backends.prepare(graph, strides, None, written))
            self._variants.put(key, found, len(self.graph.nodes))
        return found

    def targets(self, given: Sequence[Any], references: Sequence[Any]) -> dict[int, Array | Tensor]:
        """By position, what the written ones among the caller's own arguments are written to."""
        captured = [references[position] for position in self.captured.arrays]
        shared = [node.value for node in self._other_inputs(self.recorded) if node.value is not None]
        return write_back.targets(given, self.written, [*captured, *shared], self.describe)

    def overlaps(self, state: State) -> bool:
        """Whether an outer array that it writes to has come to share memory with another."""
        inputs, first = state[0], len(self.arguments) - self.captured.inputs
        others = [*inputs, *[state[1][position] for position in self.captured.arrays]]
        return any(
            type(inputs[at]) is type(other) is np.ndarray and write_back.may_meet(inputs[at], other)
            for at in [position - first for position in self.written if position >= first]
            for place, other in enumerate(others)
            if place != at
        )

    def describe(self, position: int) -> str:
        """An input as the user knows it. Those that follow the arguments are outer state."""
        name, outer = self.arguments[position].name, len(self.arguments) - self.captured.inputs
        return f"its argument {name!r}" if position < outer else str(name)

    def run(self, attempt: Callable[..., Any], arrays: Sequence[Array]) -> Any:
        """`attempt(*arrays)`. If it fails, the saved arrays are as before, so that it can be made again."""
        saved = [(arrays[at], arrays[at].copy()) for at in self.captured.saved]
        try:
            return attempt(*arrays)
        except Exception as error:
            for array, before in saved:
                array[...] = before
            raise RunFailed(error, self) from None

    @cached_property
    def _captured(self) -> Sources | None:
        return captured_by(self.recorded)

    def returned(
        self, results: Sequence[Array], arrays: Sequence[Array], sizes: Mapping[str, Size] | None = None
    ) -> Any:
        """As `pack`, with a note for gradients by the lazy arrays that the computation captures."""
        if self._captured is None:
            return self.pack(results)

        def record(leaves: list[Node]) -> list[Node]:
            return spliced(self.recorded, dict(zip(self.arguments, leaves, strict=True)), sizes)

        values = [as_result(array) for array in results]
        repeats = not (self.draws or self.written or self.effects)
        note_results(self._captured, values, arrays[: len(self.arguments)], record if repeats else None)
        return self.nest(values)

    def record(
        self,
        values: Sequence[Any],
        targets: Mapping[int, Array | Tensor],
        sizes: Mapping[str, Size] | None = None,
    ) -> Any:
        """Apply the computation to Tensors, or to arrays that become Tensors, and give Tensors."""
        operands: list[Any] = [
            value if isinstance(value, RandomSource) else node_of(value) for value in values
        ]
        beside = [operand for operand in operands if isinstance(operand, Node)]
        operands += self.renewed
        for position, (stream, keys) in self.shares(values).items():
            operands[position] = stream.record(keys, beside)
        inputs = [*self.arguments, *self.renewed]
        outputs = spliced(self.recorded, dict(zip(inputs, operands, strict=True)), sizes)
        if self.effects:
            token = outputs.pop(len(self._weak))
            outputs = self.effects.made_now(outputs, token)
        # Each result is a new variable, even one that the function passed through.
        given, tensors = set(operands), []
        for node, weak in zip(outputs, self._weak, strict=False):
            taken = node in given or history_of(node).variable is not None
            tensors.append(Tensor(build.apply("copy", node) if taken else node, weak))
        for (position, target), node in zip(targets.items(), outputs[len(tensors) :], strict=True):
            write_back.deliver(target, node, self.describe(position))
        return self.nest(tensors)


def _nester(structure: tree.Structure, leaves: Sequence[Tensor | str]) -> Callable[[list[Any]], Any]:
    """What nests a value for each Tensor among `leaves`, with the strings back in their places."""
    strings = [(position, leaf) for position, leaf in enumerate(leaves) if isinstance(leaf, str)]

    def nest(values: list[Any]) -> Any:
        for position, string in strings:
            values.insert(position, string)
        return structure.unflatten(values)

    return nest


def _packer(structure: tree.Structure, leaves: Sequence[Tensor | str]) -> Callable[[Sequence[Array]], Any]:
    """What turns a run's arrays into the call's result. The usual forms get the shortest way."""
    layout = structure._layout
    ranks = [leaf.ndim for leaf in leaves if isinstance(leaf, Tensor)]
    flat = layout is None or (layout[0] in (tuple, list) and not any(layout[2]))
    if not flat or len(ranks) < len(leaves):
        nest = _nester(structure, leaves)
        return lambda arrays: nest([as_result(array) for array in arrays])
    if layout is None:
        return operator.itemgetter(0) if ranks[0] else lambda arrays: arrays[0][()]
    kind = layout[0]
    return kind if all(ranks) else lambda arrays: kind([a if a.ndim else a[()] for a in arrays])
