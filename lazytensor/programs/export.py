"""`Program.export_c`: fixing a program's sizes and data, naming its arguments, and writing the two files."""

import contextlib
import errno
import operator
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lazytensor import tree
from lazytensor.backends.export import Argument, exported
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Input, Node
from lazytensor.programs.computation import Computation, sized
from lazytensor.programs.with_effects import without_effects
from lazytensor.serialize.blueprint import Parameter, size_names
from lazytensor.tensor.streams import _SPACING


def export_c(
    computation: Computation,
    parameters: Sequence[Parameter],
    directory: str | os.PathLike[str],
    name: str,
    sizes: Mapping[str, int] | None,
) -> None:
    """Write `name`.c and `name`.h. Nothing is touched until both are ready."""
    folder = Path(directory)
    graph = sized(_closed(computation), _checked_sizes(computation.arguments, sizes))
    source, header = exported(graph, name, list(_inputs(computation, parameters)), _results(computation))
    try:
        _write_together(folder, {f"{name}.c": source, f"{name}.h": header})
    except OSError as error:
        raise type(error)(
            f"{user_line()}: cannot export {name}.c and {name}.h to {os.fspath(directory)!r}: "
            f"{error.strerror}. Name a folder that they can be written to"
        ) from error


def _checked_sizes(arguments: Sequence[Input], sizes: Mapping[str, int] | None) -> dict[str, int]:
    names = size_names(arguments)
    if not isinstance(sizes, Mapping | None):
        raise TypeError(f"{user_line()}: sizes must be a dict, such as {{'n': 8}}, not {sizes!r}")
    checked = {}
    for name, size in (sizes or {}).items():
        if name not in names:
            has = ", ".join(map(repr, names)) or "none"
            raise ValueError(f"{user_line()}: the program has no named size {name!r}. It has {has}")
        if isinstance(size, bool) or not isinstance(size, int | np.integer):
            raise TypeError(f"{user_line()}: the size {name!r} must be an integer, not {size!r}")
        if size < 0:
            raise ValueError(f"{user_line()}: the size {name!r} must not be negative, but is {size}")
        if size > sys.maxsize:
            raise ValueError(f"{user_line()}: the size {name!r} is too big to be addressed: {size}")
        checked[str(name)] = operator.index(size)
    if missing := [name for name in names if name not in checked]:
        raise LazyTensorError(
            f"{user_line()}: exported C has fixed shapes, so each named size needs a value. Give "
            f"sizes={dict.fromkeys(missing, 8)}, or --size {missing[0]}=8 on the command line"
        )
    return checked


def _closed(computation: Computation) -> Graph:
    """The graph with what its lazy arrays hold now as constants."""
    graph = without_effects(computation.graph, computation.effects, len(computation.written), "exported C")
    given = len(computation.arguments) + len(computation.renewed)
    held: dict[Node, Node] = {node: build.constant(node.value, node.dtype) for node in graph.inputs[given:]}
    return Graph(spliced(graph, held), graph.inputs[:given])


def _inputs(computation: Computation, parameters: Sequence[Parameter]) -> Iterator[Argument]:
    paths = [
        parameter.name + path
        for parameter in parameters
        for leaf, path in zip(parameter.leaves, parameter.structure.paths(), strict=True)
        if leaf is None
    ]
    written = list(computation.written)
    for position, node in enumerate(computation.arguments):
        keys = computation.generators.get(position)
        yield Argument(
            node.name or paths[position],
            written=written.index(position) if position in written else None,
            key_step=None if keys is None else keys * _SPACING % 2**64,
        )
    for share in computation.renewed.values():
        yield Argument("rng", key_step=share.keys * _SPACING % 2**64)


def _results(computation: Computation) -> list[Argument]:
    count = sum(not isinstance(leaf, str) for leaf in computation.results)
    leaves, structure = tree.flatten(computation.nest(list(range(count))))
    pairs = zip(leaves, structure.paths(), strict=True)
    return [Argument(f"result{path}") for leaf, path in pairs if not isinstance(leaf, str)]


def _write_together(folder: Path, files: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    drafts = {folder / name: folder / f".{name}.{os.urandom(6).hex()}" for name in files}
    try:
        for (path, draft), text in zip(drafts.items(), files.values(), strict=True):
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, f"{path.name} is a folder")
            draft.write_bytes(text.encode("ascii"))
        for path, draft in drafts.items():
            os.replace(draft, path)
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()
