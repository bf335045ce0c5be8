"""Pictures of graphs, in Graphviz's DOT language."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from lazytensor.errors import LazyTensorError
from lazytensor.graph import nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node

if TYPE_CHECKING:
    import networkx as nx

_LONGEST_TEXT = 60
_MOST_VALUES_SHOWN = 4
_COLOURS = {  # fill and outline
    "input": ("#dbeafe", "#3b82f6"),
    "constant": ("#fef3c7", "#d9a520"),
    "output": ("#d1fae5", "#10a36f"),
    "operation": ("#ffffff", "#94a3b8"),
}
_DEFAULTS = (
    'graph [fontname="Helvetica", fontsize=11, nodesep=0.3, ranksep=0.25, pad=0.2, newrank=true];',
    'node [fontname="Helvetica", fontsize=12, fontcolor="#0f172a", shape=box, style="rounded,filled",'
    ' margin="0.12,0.05", height=0.4];',
    'edge [fontname="Helvetica", fontsize=9, fontcolor="#475569", color="#64748b", arrowsize=0.6];',
)
_KERNEL_STYLE = 'style="rounded,filled"; fillcolor="#f5f3ff"; color="#a78bfa"; fontcolor="#5b21b6";'
_LOOP_STYLE = 'style="rounded,filled"; fillcolor="#fff7ed"; color="#fb923c"; fontcolor="#9a3412";'
_CARRY_STYLE = 'style=dashed, color="#ea580c", constraint=false'


def numbered(graph: Graph) -> nx.MultiDiGraph[int]:
    """The DAG as users see it: node `i` is `nodes[i]`, and edges are keyed by the operand's position."""
    import networkx as nx

    number = {node: position for position, node in enumerate(graph.nodes)}
    dag: nx.MultiDiGraph[int] = nx.MultiDiGraph()
    for node, position in number.items():
        dag.add_node(position, op=node.op, shape=node.shape, dtype=node.dtype)
        for slot, operand in enumerate(node.operands):
            dag.add_edge(number[operand], position, key=slot)
    nx.freeze(dag)
    return dag


def to_dot(graph: Graph, kernels: Sequence[tuple[str, Iterable[Node]]] = ()) -> str:
    """The graph as DOT, with a box for each (label, nodes) of `kernels`.

    A node that several kernels recompute is drawn in the first.
    """
    notes: dict[Node, list[str]] = {}
    for position, node in enumerate(graph.outputs):
        notes.setdefault(node, []).append(str(position))
    undrawn, edges = _drawn(graph, "n", {node: f"output {', '.join(each)}" for node, each in notes.items()})
    lines = list(_DEFAULTS)
    for number, (label, members) in enumerate(kernels):
        inside = [line for node in _boxed(members) for line in undrawn.pop(node, ())]
        # Graphviz leaves out a box with nothing in it.
        note = "continues the work above" if members else "prepares memory for a later kernel"
        inside = inside or [f'k{number} [label="{note}", shape=plaintext, style=""];']
        body = [f"label=<<b>{_text(label)}</b>>; labeljust=l; margin=12;", _KERNEL_STYLE, *inside]
        lines += [f"subgraph cluster_{number} {{", *_indented(body), "}"]
    lines += [line for statements in undrawn.values() for line in statements]
    return "\n".join(["digraph lazytensor {", *_indented([*lines, *edges]), "}", ""])


def _drawn(graph: Graph, prefix: str, notes: Mapping[Node, str]) -> tuple[dict[Node, list[str]], list[str]]:
    """The statements for each node, which for a loop are a box around its body, and all the edges."""
    statements: dict[Node, list[str]] = {}
    edges = []
    for number, node in enumerate(graph.nodes):
        name = f"{prefix}{number}"
        if isinstance(node, Loop):
            statements[node], inner = _drawn_loop(node, name)
            edges += inner
        else:
            statements[node] = [_statement(name, node, notes.get(node))]
    for operand, user, position in numbered(graph).edges(keys=True):
        source, target = graph.nodes[operand], graph.nodes[user]
        tail, head, label = f"{prefix}{operand}", f"{prefix}{user}", f" {position} "
        # A loop is drawn as its body: operands go to the inputs, which come first, and results leave it.
        if isinstance(source, Loop):
            body = source.body
            given = body.outputs[target.position] if isinstance(target, Result) else body.inputs[0]
            tail, label = f"{tail}_{body.nodes.index(given)}", ""
        if isinstance(target, Loop):
            head, label = f"{head}_{position}", "" if position else " count "
        edges.append(f'{tail} -> {head} [label="{label}"];')
    return statements, edges


def _drawn_loop(loop: Loop, name: str) -> tuple[list[str], list[str]]:
    body = loop.body
    notes = dict.fromkeys(body.outputs[loop.carries :], "stacked")
    notes.update(dict.fromkeys(body.outputs[: loop.carries], "next carry"))
    statements, edges = _drawn(body, f"{name}_", notes)
    for position, output in enumerate(body.outputs[: loop.carries]):
        if loop.length != 1:
            edges.append(f"{name}_{body.nodes.index(output)} -> {name}_{1 + position} [{_CARRY_STYLE}];")
    inside = [line for lines in statements.values() for line in lines]
    title = f"label=<<b>{_text(loop.kind)}</b>&#160; {_text(_steps(loop))}>; labeljust=l; margin=12;"
    return [f"subgraph cluster_{name} {{", *_indented([title, _LOOP_STYLE, *inside]), "}"], edges


def _steps(loop: Loop) -> str:
    if loop.length is None:
        return "any number of steps"
    exact = not loop.stops and isinstance(loop.operands[0], nodes.Constant | nodes.SizeOf)
    words = ["" if exact else "at most ", f"{loop.length} step", "s" * (loop.length != 1)]
    return "".join([*words, ", in reverse" * loop.reverse, ", checkpointed" * loop.checkpoint])


def draw(dot_text: str, format: str) -> bytes:
    """The picture that Graphviz makes of `dot_text`, in a format such as "svg" or "png"."""
    import subprocess

    resolution = ["-Gdpi=144"] if format == "png" else []
    try:
        done = subprocess.run(
            ["dot", f"-T{format}", *resolution], input=dot_text.encode(), capture_output=True
        )
    except FileNotFoundError:
        raise LazyTensorError(
            f"{format.upper()} needs Graphviz: run `apt install graphviz` or `brew install graphviz`"
        ) from None
    if done.returncode:
        raise LazyTensorError(f"Graphviz's `dot` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _boxed(members: Iterable[Node]) -> Iterable[Node]:
    """A kernel's operations, and the scalar constants that are written into its code."""
    for node in members:
        yield from (each for each in node.operands if isinstance(each, nodes.Constant) and not each.shape)
        if not isinstance(node, nodes.Input):
            yield node


def _statement(name: str, node: Node, note: str | None) -> str:
    """One node. An output has a `note` that says which."""
    role = "output" if note else "operation"
    if not note and not node.operands:
        role = "input" if isinstance(node, nodes.Input) else "constant"
    detail = _detail(node)
    lines = [
        (f"{_text(node.variable)} = " if node.variable else "")
        + f"<b>{_text(node.op)}</b>"
        + (f"&#160; {_text(detail)}" if detail else ""),
        _small(f"{node.dtype}[{', '.join(map(str, node.shape))}]"),
    ]
    if note:
        lines.append(_small(note))
    fill, outline = _COLOURS[role]
    return f'{name} [label=<{"<br/>".join(lines)}>, fillcolor="{fill}", color="{outline}"];'


def _detail(node: Node) -> str:
    """What the name of the operation leaves out."""
    match node:
        case nodes.Input(name=str(name)):
            return name
        case nodes.Constant() if 0 < node.value.size <= _MOST_VALUES_SHOWN:
            return ", ".join(
                f"{x:.4g}" if isinstance(x, float | complex) else str(x) for x in node.value.ravel().tolist()
            )
        case nodes.SizeOf():
            return node.size.name
        case Call():
            return ", ".join(f"{name}={value}" for name, value in node.options)
        case nodes.Slice() | nodes.Update():
            part = node.operands[1] if isinstance(node, nodes.Update) else node
            cuts = zip(node.starts, node.steps, part.shape, node.operands[0].shape, strict=True)
            return ", ".join(
                ":" if size == whole and step == 1 else _cut(start, step, int(size))
                for start, step, size, whole in cuts
            )
        case nodes.Scatter(combine=combine):
            return combine.name if combine else ""
        case nodes.Permute(axes=axes) | nodes.Reduce(axes=axes):
            return f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"
        case nodes.Concat() | nodes.Gather() | nodes.ArgReduce() | nodes.Cumulative():
            return f"axis {node.axis}"
    return ""


def _cut(start: int, step: int, size: int) -> str:
    stop = start + (size - 1) * step + (1 if step > 0 else -1)
    return f"{start}:{stop if stop >= 0 else ''}" + (f":{step}" if step != 1 else "")


def _small(text: str) -> str:
    return f'<font point-size="10" color="#475569">{_text(text)}</font>'


def _text(text: str) -> str:
    """Any string as text in an HTML-like label. What cannot be seen is spelled as Python would."""
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    # Graphviz expands \N and the like even here, and rejects an element that is empty or just "]".
    escaped = html.escape(visible).replace("\\", "\\\\")
    return f"{escaped} " if escaped in ("", "]") else escaped


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
