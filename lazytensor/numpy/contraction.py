"""`einsum`: diagonals and sums within each operand, then one batched matrix product for each pair."""

import functools
import operator
import re
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size, SymbolicSize, known, may_agree
from lazytensor.numpy.matrices import diagonal_node
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.reductions import folded
from lazytensor.numpy.views import merged_size, without_axes
from lazytensor.tensor.aliasing import view_of
from lazytensor.tensor.arguments import check_cast, distinct, require, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["einsum", "einsum_path"]

# A letter, or for an axis under the ellipsis its place from that one's end: -1, -2, ...
_Label: TypeAlias = str | int

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of an implicit output
_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_MOST_OPERANDS_SEARCHED = 5  # beyond this, trying every order takes longer than compiling
_TYPICAL_NAMED_SIZE = 1024


class _Term(NamedTuple):
    """An array whose axes have different labels."""

    node: Node
    labels: list[_Label]

    def sizes(self) -> dict[_Label, Size]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def arranged(self, groups: Sequence[Sequence[_Label]]) -> Node:
        """The array with an axis for each group of labels. One that it lacks has size 1."""
        sizes = self.sizes()
        groups = [[label for label in group if label in sizes] for group in groups]
        node = build.permute(self.node, [self.labels.index(label) for group in groups for label in group])
        return build.reshape(node, tuple(merged_size([sizes[label] for label in group]) for group in groups))

    def summed(self, kept: Collection[_Label]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        if not axes:
            return self
        node = without_axes(folded("add", self.node, axes), axes)
        return _Term(node, [label for label in self.labels if label in kept])


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Tensor:
    """The sum of products that the subscripts describe, in a cheap order unless `optimize` is a path."""
    require("einsum", "order", order, "K", "C")
    written, written_output, arrays = _read(operands)
    tensors = [tensor(array) for array in arrays]
    common = supported(np.result_type(*[x.dtype for x in tensors]) if dtype is None else dtype)
    for x in tensors:
        check_cast(x.dtype, common, casting)
    inputs = [_labels(subscripts, x) for subscripts, x in zip(written, tensors, strict=True)]
    output = _output_labels(written_output, inputs)
    sizes = _label_sizes(inputs, tensors)

    terms = [
        _term(build.agreeing(build.cast(node_of(x), common), tuple(map(sizes.__getitem__, labels))), labels)
        for x, labels in zip(tensors, inputs, strict=True)
    ]
    terms = [term.summed(_needed(output, terms[:i] + terms[i + 1 :])) for i, term in enumerate(terms)]
    for step in _path(terms, output, optimize):
        chosen = [terms[position] for position in step]
        terms = [term for position, term in enumerate(terms) if position not in step]
        while len(chosen) > 1:
            chosen[:2] = [_product(chosen[0], chosen[1], _needed(output, chosen[2:] + terms))]
        terms += chosen
    node = terms[0].arranged([[label] for label in output])
    if len(tensors) == 1 and out is None and dtype is None and len(output) == len(sizes) and output:
        given, wanted = ([list(sizes).index(label) for label in x] for x in (inputs[0], output))
        write = functools.partial(_written_through, inputs[0], output)
        return view_of(tensors[0], node, write, lambda a: np.einsum(a, given, wanted))
    return delivered(distinct(node, *tensors), out)


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of products for `einsum`, and its report on that. It reads only the shapes."""
    sketch = [np.broadcast_to(False, known(x.shape)) if isinstance(x, Tensor) else x for x in operands]
    return np.einsum_path(*sketch, optimize=optimize)


def _written_through(labels: Sequence[_Label], output: Sequence[_Label], base: Node, value: Node) -> Node:
    """`base` after a write of `value` to a diagonal of it, such as `einsum("ii->i", base)`."""
    counters = [_Term(build.iota(size), [label]) for label, size in zip(labels, base.shape, strict=True)]
    indices = [counter.arranged([[label] for label in output]) for counter in counters]
    return build.scatter(base, value, indices, distinct=True)


def _mistake(what: str) -> ValueError:
    return ValueError(f"{user_line()}: einsum: {what}")


def _read(operands: Sequence[Any]) -> tuple[list[str], str | None, Sequence[Any]]:
    """The subscripts of each array, those of the output if they are given, and the arrays."""
    if len(operands) < 2:
        raise _mistake("give subscripts and at least one array, or each array followed by its list of axes")
    if isinstance(operands[0], str):
        left, arrow, right = operands[0].replace(" ", "").partition("->")
        inputs, output, arrays = left.split(","), right if arrow else None, operands[1:]
    else:
        inputs = [_spelled(sublist) for sublist in operands[1::2]]
        output = _spelled(operands[-1]) if len(operands) % 2 else None
        arrays = operands[: 2 * len(inputs) : 2]
    for subscripts in (*inputs, output or ""):
        if not _SUBSCRIPTS.fullmatch(subscripts):
            raise _mistake(f"subscripts must be letters and at most one '...', not {subscripts!r}")
    if len(inputs) != len(arrays):
        raise _mistake(f"there are subscripts for {len(inputs)} operands, but {len(arrays)} were given")
    return inputs, output, arrays


def _spelled(sublist: Sequence[Any]) -> str:
    if any(item is not Ellipsis and not 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise _mistake(f"subscripts must be in the range [0, {len(_LETTERS)}), not {sublist}")
    return "".join("..." if item is Ellipsis else _LETTERS[item] for item in sublist)


def _labels(subscripts: str, x: Tensor) -> list[_Label]:
    before, ellipsis, after = subscripts.partition("...")
    spare = x.ndim - len(before) - len(after)
    if spare < 0 or (spare and not ellipsis):
        raise _mistake(f"the subscripts {subscripts!r} do not suit an operand of shape {x.shape}")
    return [*before, *range(-spare, 0), *after]


def _output_labels(subscripts: str | None, inputs: Sequence[Sequence[_Label]]) -> list[_Label]:
    used = [label for labels in inputs for label in labels]
    spare = sorted({label for label in used if isinstance(label, int)})
    if subscripts is None:
        return [*spare, *[letter for letter in _LETTERS if used.count(letter) == 1]]
    before, ellipsis, after = subscripts.partition("...")
    if spare and not ellipsis:
        raise _mistake(f"the output {subscripts!r} needs a '...' for the axes that the operands' stand for")
    for letter in before + after:
        if letter not in used or subscripts.count(letter) > 1:
            raise _mistake(f"the output's subscript {letter!r} must be in an operand, and only once in it")
    return [*before, *spare, *after]


def _label_sizes(inputs: Sequence[Sequence[_Label]], tensors: Sequence[Tensor]) -> dict[_Label, Size]:
    """The size of each label. A size of 1 broadcasts between operands, but not within one."""
    sizes: dict[_Label, Size] = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            is_alike = size == 1 or may_agree(size, sizes[label])
            if not is_alike or not may_agree(size, x.shape[labels.index(label)]):
                shapes = " ".join(str(each.shape) for each in tensors)
                name = label if isinstance(label, str) else "..."
                raise _mistake(f"operands of shapes {shapes} disagree on the size of {name!r}")
    return sizes


def _term(node: Node, labels: Sequence[_Label]) -> _Term:
    """An operand with its diagonals taken. Axes of size 1 go, which leaves nothing to broadcast."""
    labels = [label for label, size in zip(labels, node.shape, strict=True) if size != 1]
    node = build.reshape(node, tuple(size for size in node.shape if size != 1))
    for label in list(labels):
        if labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            node = diagonal_node(node, *pair)
            labels = [*[each for axis, each in enumerate(labels) if axis not in pair], label]
    return _Term(node, labels)


def _needed(output: Sequence[_Label], others: Sequence[_Term]) -> list[_Label]:
    return [*output, *[label for term in others for label in term.labels]]


def _path(terms: Sequence[_Term], output: Sequence[_Label], optimize: Any) -> Sequence[Sequence[int]]:
    """Which terms to multiply at each step. Their product goes to the end of the list."""
    if isinstance(optimize, list | tuple) and optimize and optimize[0] == "einsum_path":
        left = len(terms)
        for step in optimize[1:]:
            if not step or len(set(step) & set(range(left))) < len(step):
                raise _mistake(f"the path's step {step} does not choose among {left} operands")
            left -= len(step) - 1
        if left > 1:
            raise _mistake(f"the path leaves {left} operands instead of one")
        return optimize[1:]
    require("einsum", "optimize", optimize, False, True, None, "greedy", "optimal")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(_needed([], terms)))}
    if len(terms) <= 2 or len(numbers) > len(_LETTERS):
        return [range(len(terms))]
    sketch: list[Any] = []
    for term in terms:
        shape = [_TYPICAL_NAMED_SIZE if isinstance(size, SymbolicSize) else size for size in term.node.shape]
        sketch += [np.broadcast_to(False, shape), [numbers[label] for label in term.labels]]
    sketch.append([numbers[label] for label in output if label in numbers])
    search = "optimal" if optimize == "optimal" or len(terms) <= _MOST_OPERANDS_SEARCHED else "greedy"
    # NumPy's own limit on intermediates would rather leave several operands to one naive loop.
    path: list[Any] = np.einsum_path(*sketch, optimize=(search, 1 << 62))[0]
    return path[1:]


def _product(a: _Term, b: _Term, kept: Sequence[_Label]) -> _Term:
    """Two terms multiplied, and summed over every label but those `kept`, whose order is preferred."""
    sizes = a.sizes() | b.sizes()
    alone = [label for label in kept if (label in a.labels) != (label in b.labels)]
    if alone and alone[0] in b.labels:
        a, b = b, a
    rows = _mergeable([label for label in a.labels if label not in b.labels], sizes)
    columns = _mergeable([label for label in b.labels if label not in a.labels], sizes)
    inner = _mergeable([label for label in a.labels if label in b.labels and label not in kept], sizes)
    if not inner or not rows or not columns:
        # No element would be used again as a matrix product does, and this form fuses.
        larger = max(a.labels, b.labels, key=len)
        labels = list(dict.fromkeys([*(larger if inner else kept), *sizes]))
        labels = [label for label in labels if label in sizes]
        factors = [term.arranged([[label] for label in labels]) for term in (a, b)]
        node = build.apply("logical_and" if a.node.dtype == BOOL else "multiply", *factors)
        return _Term(node, labels).summed(kept)
    batch = [label for label in dict.fromkeys(a.labels + b.labels) if label not in rows + columns + inner]
    leading = [[label] for label in batch]
    node = build.matmul(a.arranged([*leading, rows, inner]), b.arranged([*leading, inner, columns]))
    labels = batch + rows + columns
    return _Term(build.reshape(node, tuple(sizes[label] for label in labels)), labels).summed(kept)


def _mergeable(labels: list[_Label], sizes: dict[_Label, Size]) -> list[_Label]:
    """Those of the labels that become one axis of a matrix. A named size merges with no other."""
    return labels[-1:] if any(isinstance(sizes[label], SymbolicSize) for label in labels) else labels
