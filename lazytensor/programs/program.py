"""Programs: graphs with their inputs declared, compiled for the sizes of each call."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.backends import Executable
from lazytensor.bounded_cache import BoundedCache
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import named_sizes
from lazytensor.graph.dtypes import Array
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Input, Node, SizeOf
from lazytensor.graph.shapes import NamedSize
from lazytensor.programs.parameters import Bound, Parameter, bind
from lazytensor.programs.routine import Routine
from lazytensor.programs.shortcut import NO_SHORTCUT, Shortcut, shortcut
from lazytensor.serialize.blueprint import Argument, Blueprint
from lazytensor.statics import Static, StaticFunction
from lazytensor.tensor import scopes, unknown
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.recording import Recording
from lazytensor.tensor.scopes import current
from lazytensor.tensor.streams import refuse_repeated_draws
from lazytensor.tensor.tensor import Tensor, node_of

DEFAULT_SIZE = 1024


class Program(StaticFunction):
    """A compiled computation, made by `compile` or by a jitted function's `program` method.

    Call it with an argument for each input, by position or by name. NumPy arrays in give NumPy arrays
    out, nested as the outputs were. On Tensors it records its operations and gives Tensors.
    """

    def __init__(
        self, routine: Routine, parameters: Sequence[Parameter], example: Executable | None = None
    ) -> None:
        self._routine, self._parameters = routine, tuple(parameters)
        self._sizes = dict.fromkeys(_size_names(routine.arguments), DEFAULT_SIZE)
        self._layouts = tuple([parameter.structure._layout for parameter in parameters])
        self._names = tuple([parameter.name for parameter in parameters])
        self._last = example
        self._shortcut = NO_SHORTCUT
        self._shortcuts: BoundedCache[Shortcut] = BoundedCache(16)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs and sorted(kwargs) == sorted(rest := self._names[len(args) :]):
            args, kwargs = (*args, *[kwargs[name] for name in rest]), {}
        attempt, pack = self._shortcut
        if not kwargs and current.scope.trace is None and (results := attempt(*args)) is not None:
            return pack(results)
        bound = self._bind(args, kwargs)
        targets = self._targets(bound) if self._routine.written else {}
        if current.scope.trace is not None or self._routine.must_record(bound.values):
            return self._routine.record(bound.values, targets, bound.sizes)
        executable, arrays = self._select(bound)
        results = self._routine.run(executable, arrays, targets)
        # An argument that is a list may stand for one array, which only `bind` can tell.
        if not kwargs and self._has_layout(args):
            self._shortcut = self._shortcuts.get(executable) or self._shortcuts.put(
                executable, shortcut(self._routine, executable, args, arrays)
            )
        return self._routine.returned(results, arrays, bound.sizes)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        return bind(self._parameters, args, kwargs, self._routine.generators)

    def _targets(self, bound: Bound) -> dict[int, Array | Tensor]:
        """What the call writes to. That must be the caller's own array, not one converted from it."""
        for position, name in self._routine.written.items():
            given = bound.given[position]
            if given is not bound.values[position] and (
                isinstance(given, Tensor | np.generic) or not is_array_like(given)
            ):
                raise TypeError(
                    f"{user_line()}: the program writes to its argument {name!r}, which must therefore be a "
                    f"Tensor or a NumPy array of dtype {self._routine.arguments[position].dtype}"
                )
        return self._routine.targets(bound.given)

    def _has_layout(self, args: tuple[Any, ...]) -> bool:
        return tree.structure(args)._layout == (tuple, None, self._layouts, None)

    def _select(self, bound: Bound) -> tuple[Executable, list[Array]]:
        arrays = self._routine.inputs([v.numpy() if isinstance(v, Tensor) else v for v in bound.values])
        sizes = {name: int(size) for name, size in bound.sizes.items()}
        executable = self._routine.executable(arrays, sizes)
        self._last, self._sizes, self._shortcut = executable, sizes, NO_SHORTCUT
        return executable, arrays

    @property
    def _executable(self) -> Executable:
        """What the last call ran, or else what a call on C-ordered arrays of the default sizes would."""
        if self._last is None:
            self._last = self._routine.executable(None, self._sizes)
        return self._last

    @property
    def _sized_graph(self) -> Graph:
        return named_sizes.bound(self._routine.graph, self._sizes)

    @property
    def graph(self) -> Recording:
        """The operations as they were recorded. Its `optimize()` gives those that are run."""
        return Recording._of(self._routine.graph)

    @property
    def kernels(self) -> tuple[Any, ...]:
        """One entry for each kernel launch, with its C in `source`. Named sizes are as in `explain`."""
        return tuple(self._executable.kernels)

    def explain(self) -> str:
        """What fused, why the rest did not, and the memory used, at the last call's sizes or else 1,024."""
        return self._executable.explain()

    def profile(self, /, *args: Any, **kwargs: Any) -> str:
        """Run on these arguments, and report each kernel's time, bytes per second and source line."""
        bound = self._bind(args, kwargs)
        for position in self._routine.written:  # the many runs must leave the caller's arrays alone
            bound.values[position] = np.array(bound.values[position], order="K")
        executable, arrays = self._select(bound)
        return executable.profile(*arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program to a `.lt` file, for `lt.load`. If that fails, an older file stays whole.

        The file holds the graph and the data that it captures as they are now, and no machine code.
        """
        from lazytensor.serialize import files

        files.save(self._blueprint(), path)

    def export_c(
        self, directory: str | os.PathLike[str], name: str = "model", sizes: Mapping[str, int] | None = None
    ) -> None:
        """Write the program as portable C99, in `name`.c and `name`.h. `sizes` fixes the named sizes."""
        from lazytensor.programs.export import export_c

        export_c(self._routine, self._parameters, directory, name, sizes)

    def _blueprint(self) -> Blueprint:
        routine, graph = self._routine, self._routine.graph
        arguments = [
            Argument(name, structure, [leaf if isinstance(leaf, Static) else None for leaf in leaves])
            for name, structure, leaves in self._parameters
        ]
        if keys := {key: replace(key, value=None) for key in routine.renewed if key.value is not None}:
            outputs = spliced(graph, dict[Node, Node](keys.items()))
            graph = Graph(outputs, [keys.get(node, node) for node in graph.inputs])
        written, streams = [*routine.written], [*routine.renewed.values()]
        return Blueprint(
            graph, arguments, routine.structure, routine.results, written, routine.generators, streams
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from lazytensor.serialize import flat_graph, pickling

        blueprint = flat_graph.picklable(self._blueprint())
        return pickling.built_once((_program_from, (blueprint,)), sys._getframe(1))

    def __repr__(self) -> str:
        inputs = [f"{node.name or '_'}: {node.dtype}{list(node.shape)}" for node in self._routine.arguments]
        nodes = self._routine.recorded.outputs
        outputs = [f"{x.dtype}{list(x.shape)}" for x in nodes[: len(nodes) - len(self._routine.written)]]
        return f"Program({', '.join(inputs)}) -> {', '.join(outputs) or 'None'}"


def _program_from(blueprint: Blueprint) -> Program:
    inputs, outputs = iter(blueprint.graph.inputs), iter(blueprint.graph.outputs)
    parameters = [
        Parameter(name, structure, tuple([leaf or next(inputs) for leaf in leaves]))
        for name, structure, leaves in blueprint.arguments
    ]
    arguments = [leaf for p in parameters for leaf in p.leaves if isinstance(leaf, Input)]
    renewed = {next(inputs): share for share in blueprint.streams}
    with scopes.child("internal", trace=None, recorders=(), positions=(), pinned=True):
        leaves = [x if isinstance(x, str) else Tensor(next(outputs), x) for x in blueprint.results]
        written = dict(zip(blueprint.written, outputs, strict=True))
        results = blueprint.structure.unflatten(leaves)
        return Program(Routine(arguments, results, None, blueprint.generators, written, renewed), parameters)


def load(path: str | os.PathLike[str], trusted: bool = False) -> Program:
    """The Program that `Program.save` wrote. It is compiled for this machine when it is first called.

    Everything in the file is checked. One that holds a custom op's C loads only with `trusted=True`.
    """
    from lazytensor.serialize import files

    if not isinstance(trusted, bool):
        raise TypeError(f"{user_line()}: trusted must be True or False, not {trusted!r}")
    return _program_from(files.load(path, trusted))


def compile(inputs: Any, outputs: Any) -> Program:
    """The Program that computes `outputs` from the placeholders `inputs`.

    `inputs` is a list with an item for each argument. An item, and `outputs`, may be nested in tuples,
    lists, dicts, named tuples and dataclasses.
    """
    items = inputs if type(inputs) in (list, tuple) else [inputs]
    parameters = [_parameter(item, position) for position, item in enumerate(items)]
    arguments = [leaf for parameter in parameters for leaf in parameter.leaves if isinstance(leaf, Input)]
    if len(set(arguments)) < len(arguments):
        raise ValueError(f"{user_line()}: the same placeholder is among the inputs twice")
    for name, count in Counter([node.name for node in arguments if node.name]).items():
        if count > 1:
            raise ValueError(f"{user_line()}: {count} inputs are named {name!r}. Give each its own name")
    routine = Routine(arguments, outputs)
    if routine.unbound:
        unknown.refuse_foreign(routine.unbound[0])
    refuse_repeated_draws(routine.recorded.nodes, arguments, routine.renewed)
    for name in set(_size_names(routine.recorded.nodes)) - set(_size_names(arguments)):
        raise LazyTensorError(
            f"{user_line()}: the result needs the named size {name!r}, which none of the inputs has. "
            "Add a placeholder with that size to them"
        )
    return Program(routine, parameters)


def _parameter(item: Any, position: int) -> Parameter:
    leaves, structure = tree.flatten(item)
    inputs = []
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        node = node_of(leaf) if isinstance(leaf, Tensor) else None
        if not (isinstance(node, Input) and node.value is None):
            what = "a Tensor with data or operations behind it" if isinstance(leaf, Tensor) else None
            raise TypeError(
                f"{user_line()}: inputs[{position}]{path} is {what or f'a {type(leaf).__name__}'}, but "
                "lt.compile takes placeholders. Make one with lt.placeholder(shape, dtype), or use lt.jit"
            )
        inputs.append(node)
    name = inputs[0].name if structure._layout is None else None
    return Parameter(name or f"inputs[{position}]", structure, tuple(inputs))


def _size_names(nodes: Sequence[Node]) -> list[str]:
    sizes = [size for node in nodes for size in ((node.size,) if isinstance(node, SizeOf) else node.shape)]
    return [size.name for size in sizes if isinstance(size, NamedSize)]
