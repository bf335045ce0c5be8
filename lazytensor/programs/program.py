"""Programs: graphs with their inputs declared, compiled for the sizes of each call."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.backends import Executable
from lazytensor.capture import copied
from lazytensor.error_state import raised_errors
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.dtypes import Array
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Input, Node
from lazytensor.programs.computation import Computation, Variant
from lazytensor.programs.dispatch import Binding, Dispatcher
from lazytensor.programs.parameters import bind
from lazytensor.programs.shortcut import no_shortcut
from lazytensor.programs.with_effects import without_effects
from lazytensor.serialize.blueprint import Blueprint, Parameter, size_names
from lazytensor.tensor import scopes, unknown
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.recording import Recording
from lazytensor.tensor.streams import refuse_repeated_draws
from lazytensor.tensor.tensor import Tensor, node_of

DEFAULT_SIZE = 1024


class Program(Dispatcher):
    """A compiled computation, made by `compile` or by a jitted function's `program` method.

    Call it with an argument for each input, by position or by name. NumPy arrays in give NumPy arrays
    out, nested as the outputs were. On Tensors it records its operations and gives Tensors.
    """

    def __init__(
        self, computation: Computation, parameters: Sequence[Parameter], example: Executable | None = None
    ) -> None:
        super().__init__(tuple([parameter.name for parameter in parameters]))
        self._computation, self._parameters = computation, tuple(parameters)
        self._sizes: Mapping[str, int] = dict.fromkeys(size_names(computation.arguments), DEFAULT_SIZE)
        self._last = example

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        captured = self._computation.captured
        captured.refuse_effect("a Program")
        if captured.changed:  # and then put back
            containers = copied.containers([*zip(self._names, args, strict=False), *kwargs.items()])
            captured.refuse_changes(containers, "A Program")
        bound = bind(self._computation, self._parameters, args, kwargs)._replace(
            references=captured.references
        )
        for position, name in self._computation.written.items():
            given = bound.given[position]  # the caller's own array must be written, not one converted from it
            if given is not bound.values[position] and (
                isinstance(given, Tensor | np.generic) or not is_array_like(given)
            ):
                raise TypeError(
                    f"{user_line()}: the program writes to its argument {name!r}, which must therefore be a "
                    f"Tensor or a NumPy array of dtype {self._computation.arguments[position].dtype}"
                )
        return bound

    def _select(self, computation: Computation, arrays: list[Array], sizes: Mapping[str, int]) -> Variant:
        """Note what the reports are to describe. No older shortcut may then go round this."""
        variant = computation.variant(arrays, sizes, raised_errors())
        self._last, self._sizes, self._shortcut = variant.executable, sizes, (no_shortcut, tuple)
        return variant

    @property
    def _executable(self) -> Executable:
        """What the last call ran, or else what a call on C-ordered arrays of the default sizes would."""
        if self._last is None:
            self._last = self._computation.variant(None, self._sizes).executable
        return self._last

    @property
    def graph(self) -> Recording:
        """The operations as they were recorded. Its `optimize()` gives those that are run."""
        return Recording._of(self._computation.graph)

    @property
    def kernels(self) -> tuple[Any, ...]:
        """One entry for each kernel launch, with its C in `source`. Named sizes are as in `explain`."""
        return tuple(self._executable.kernels)

    def explain(self) -> str:
        """What fused, why the rest did not, and the memory used, at the last call's sizes or else 1,024."""
        return self._executable.explain() + self._computation.captured.explain(self._executable.loop_fates())

    def profile(self, /, *args: Any, **kwargs: Any) -> str:
        """Run on these arguments, and report each kernel's time, bytes per second and source line."""
        self._computation.captured.refuse_effect("a Program")
        bound = bind(self._computation, self._parameters, args, kwargs)
        for position in self._computation.written:  # the many runs must leave the caller's arrays alone
            bound.values[position] = np.array(bound.values[position], order="K")
        arrays = self._computation.inputs([x.numpy() if isinstance(x, Tensor) else x for x in bound.values])
        return self._select(self._computation, arrays, bound.sizes).executable.profile(*arrays)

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

        self._computation.captured.refuse_epilogue("exported C")
        export_c(self._computation, self._parameters, directory, name, sizes)

    def _blueprint(self) -> Blueprint:
        computation = self._computation
        computation.captured.refuse_epilogue("a saved Program")
        graph = without_effects(
            computation.graph, computation.effects, len(computation.written), "a saved Program"
        )
        if keys := {key: replace(key, value=None) for key in computation.renewed if key.value is not None}:
            outputs = spliced(graph, dict[Node, Node](keys.items()))
            graph = Graph(outputs, [keys.get(node, node) for node in graph.inputs])
        written, streams = [*computation.written], [*computation.renewed.values()]
        return Blueprint(
            graph,
            self._parameters,
            computation.structure,
            computation.results,
            written,
            computation.generators,
            streams,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from lazytensor.serialize import writer

        graph, *rest = self._blueprint()
        return _unpickled, (writer.packed(graph), *rest)

    def __repr__(self) -> str:
        inputs = [
            f"{node.name or '_'}: {node.dtype}{list(node.shape)}" for node in self._computation.arguments
        ]
        nodes = self._computation.recorded.outputs
        count = sum(not isinstance(leaf, str) for leaf in self._computation.results)
        outputs = [f"{x.dtype}{list(x.shape)}" for x in nodes[:count]]
        return f"Program({', '.join(inputs)}) -> {', '.join(outputs) or 'None'}"


def _unpickled(packed: tuple[Any, bytes], *rest: Any) -> Program:
    from lazytensor.serialize import reader

    return _program_from(Blueprint(reader.unpacked(*packed), *rest))


def _program_from(blueprint: Blueprint) -> Program:
    inputs, outputs = iter(blueprint.graph.inputs), iter(blueprint.graph.outputs)
    arguments = [next(inputs) for parameter in blueprint.parameters for leaf in parameter.leaves if not leaf]
    renewed = {next(inputs): share for share in blueprint.streams}
    with scopes.child("internal", trace=None, recorders=(), positions=(), pinned=True):
        leaves = [x if isinstance(x, str) else Tensor(next(outputs), x) for x in blueprint.results]
        written = dict(zip(blueprint.written, outputs, strict=True))
        results = blueprint.structure.unflatten(leaves)
        computation = Computation(arguments, results, None, blueprint.generators, written, renewed)
    return Program(computation, blueprint.parameters)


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
    arguments: list[Input] = []
    parameters = [_parameter(item, position, arguments) for position, item in enumerate(items)]
    if len(set(arguments)) < len(arguments):
        raise ValueError(f"{user_line()}: the same placeholder is among the inputs twice")
    for name, count in Counter([node.name for node in arguments if node.name]).items():
        if count > 1:
            raise ValueError(f"{user_line()}: {count} inputs are named {name!r}. Give each its own name")
    computation = Computation(arguments, outputs)
    if computation.unbound:
        unknown.refuse_foreign(computation.unbound[0])
    refuse_repeated_draws(computation.recorded.nodes, arguments, computation.renewed)
    for name in set(size_names(computation.recorded.nodes)) - set(size_names(arguments)):
        raise LazyTensorError(
            f"{user_line()}: the result needs the named size {name!r}, which none of the inputs has. "
            "Add a placeholder with that size to them"
        )
    return Program(computation, parameters)


def _parameter(item: Any, position: int, inputs: list[Input]) -> Parameter:
    """The parameter for one of `compile`'s items, whose placeholders it adds to `inputs`."""
    leaves, structure = tree.flatten(item)
    for path, leaf in zip(structure.paths(), leaves, strict=True):
        node = node_of(leaf) if isinstance(leaf, Tensor) else None
        if not (isinstance(node, Input) and node.value is None):
            what = "a Tensor with data or operations behind it" if isinstance(leaf, Tensor) else None
            raise TypeError(
                f"{user_line()}: inputs[{position}]{path} is {what or f'a {type(leaf).__name__}'}, but "
                "lt.compile takes placeholders. Make one with lt.placeholder(shape, dtype), or use lt.jit"
            )
        inputs.append(node)
    name = inputs[-1].name if structure._layout is None else None
    return Parameter(name or f"inputs[{position}]", structure, [None] * len(leaves))
