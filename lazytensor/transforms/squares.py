"""The square of `abs`, `hypot` or a norm is smooth at 0, although its root has a corner there.

So each such square gets a stand-in: the same value as a sum of products, with no root. Derivatives
follow the stand-in, and values still come from the node itself.
"""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import ARRAY_OPS
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import BOOL, is_inexact
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.graph.structure import are_equal
from lazytensor.transforms.kinks import lost_slope
from lazytensor.transforms.loop_parts import LoopParts, stand_in
from lazytensor.transforms.placement import added

# Bounds on the work for one node, so that long chains stay linear.
_MOST_STEPS, _MOST_TERMS, _MOST_FORMS, _MOST_ROOTS = 16, 16, 4, 512
_ROOTS = ("abs", "hypot", "sqrt", "where")


class _Form(NamedTuple):
    """A node as a multiple of `core`. Its square is the sum of `left * right` over the terms.

    Each side is scaled like the node, so that `(abs(x) / s) ** 2` overflows no sooner than it did.
    """

    core: Node
    terms: Sequence[tuple[Node, Node]]
    roots: frozenset[Node]
    steps: int = 0

    def mapped(self, change: Callable[[Node], Node]) -> "_Form":
        terms = [(new := change(p), new if q is p else change(q)) for p, q in self.terms]
        return self._replace(terms=terms, steps=self.steps + 1)

    def times(self, other: "_Form") -> Node:
        pairs = [(p, q) for (p, _), (_, q) in zip(self.terms, other.terms, strict=True)]
        return added(
            [build.apply("square", p) if p is q else build.apply("multiply", p, q) for p, q in pairs]
        )


class Squares:
    """The `stand_ins` among nodes in order. None looks behind a node that is one of the `stops`."""

    def __init__(self, order: Sequence[Node], stops: Container[Node]) -> None:
        self.stand_ins: dict[Node, Node] = {}
        self.roots: set[Node] = set()  # the nodes by which they were recognised
        self._stops = stops
        self._forms: dict[Node, list[_Form]] = {}
        self._results: dict[Node, list[Node]] = {}
        after_abs: set[Node] = set()
        for node in order:
            is_near = (isinstance(node, nodes.Map) and node.op in _ROOTS) or any(
                x in self._forms or x in self._results for x in node.operands
            )
            if is_near and node not in stops:
                with attributed_to(node.origin):
                    self._visit(node)
            if node not in stops and (node.op == "abs" or not after_abs.isdisjoint(node.operands)):
                after_abs.add(node)
                if node not in self.stand_ins and _is_square(node):
                    with attributed_to(node.origin):
                        self._add_lost_slope(node)

    def merged(self, order: list[Node], leaves: Sequence[Node]) -> list[Node]:
        """`order`, with each stand-in before its node."""
        if not self.stand_ins:
            return order
        return topological_order(
            [x for node in order for x in (self.stand_ins.get(node, node), node)], leaves
        )

    def _visit(self, node: Node) -> None:
        if isinstance(node, Loop):
            self._look_into(node)
        elif not is_inexact(node.dtype):
            return
        elif isinstance(node, Result):
            self.stand_ins[node] = self._results[node.operands[0]][node.position]
        elif square := self._smoothed(node):
            self.stand_ins[node] = build.broadcast(square, node.shape)
        elif forms := [
            x for x in self._forms_of(node) if x.steps < _MOST_STEPS and len(x.terms) <= _MOST_TERMS
        ]:
            self._forms[node] = forms[:_MOST_FORMS]

    def _add_lost_slope(self, square: Node) -> None:
        if lost := lost_slope(square.operands[0], self._stops):
            plain = square.replaced(square.operands)
            self.stand_ins[square] = build.apply("add", plain, build.apply("square", lost))

    def _form(self, node: Node) -> _Form:
        return self._forms[node][0] if node in self._forms else _Form(node, [(node, node)], frozenset())

    def _square(self, node: Node) -> Node:
        form = self._form(node)
        self.roots |= form.roots
        return build.broadcast(form.times(form), node.shape)

    def _smoothed(self, node: Node) -> Node | None:
        if node.operands[0] not in self._forms:
            return None
        match node.op, node.operands:
            case "square", (x,):
                return self._square(x)
            case "multiply", (x, y):
                for one in self._forms[x]:
                    for other in self._forms.get(y, ()):
                        alike = len(one.terms) == len(other.terms)
                        if alike and are_equal(one.core, other.core, self._stops):
                            self.roots |= one.roots | other.roots
                            return one.times(other)
            case "pow", (x, power) if node.dtype.kind == "f":
                zero, two = (build.constant(number, node.dtype) for number in (0, 2))
                is_even = build.apply("equal", build.apply("remainder", power, two), zero)
                is_corner = build.apply("logical_and", build.apply("equal", x, zero), is_even)
                halved = build.apply("pow", self._square(x), build.apply("divide", power, two))
                return build.apply("where", is_corner, halved, node.replaced(node.operands))
            case "matmul", (x, y) if node.shape[-2:] == (1, 1):
                if are_equal(_unshaped(x), _unshaped(y), self._stops) and x.shape[:-2] == y.shape[:-2]:
                    return build.reduce("add", self._square(x), [len(x.shape) - 1])
        return None

    def _forms_of(self, node: Node) -> list[_Form]:
        def scaled(x: Node, *factor: Node) -> list[_Form]:
            forms = self._forms.get(x, ())
            return [form.mapped(lambda side: build.apply(node.op, side, *factor)) for form in forms]

        def root(*parts: Node) -> list[_Form]:
            forms = [self._form(x) for x in parts]
            roots = frozenset([node]).union(*[form.roots for form in forms])
            return [_Form(node, [term for form in forms for term in form.terms], roots)]

        if (radicand := _radicand(node)) is not None:
            roots = frozenset([node, *node.operands[::2]] if node.op == "where" else [node])
            return [_Form(node, [(radicand, build.constant(1, node.dtype))], roots)]
        match node.op, node.operands:
            case "abs", (x,):
                return root(build.real(x), build.imag(x)) if x.dtype.kind == "c" else root(x)
            case "hypot", (x, y):
                return root(x, y)
            case "multiply", (x, y):
                return scaled(x, y) + scaled(y, x)
            case "divide", (x, y):
                return scaled(x, y)
            case "negative" | "positive" | "copy", (x,):
                return scaled(x)
            case "sort", (x,) if x in self._forms:
                order, axis = build.call(ARRAY_OPS["argsort"], x), len(x.shape) - 1
                form = self._form(x).mapped(
                    lambda side: build.gather(build.broadcast(side, x.shape), [order], axis, checked=False)
                )
                return [form._replace(core=node)]
            case "astype", (x,) if x.dtype.kind == "f" and x in self._forms:
                return [self._form(x).mapped(lambda side: build.cast(side, node.dtype))._replace(core=node)]
        return self._moved(node)

    def _moved(self, node: Node) -> list[_Form]:
        """The form of a node that only rearranges or chooses among its operands' elements."""
        is_write = isinstance(node, nodes.Update) or (isinstance(node, nodes.Scatter) and not node.combine)
        moves = (
            isinstance(node, nodes.View | nodes.Gather | nodes.Concat | nodes.Require) or node.op == "where"
        )
        if not (is_write or moves) or not any(x in self._forms for x in node.operands):
            return []
        forms = {x: self._form(x) for x in node.operands if x.dtype == node.dtype}

        def side(term: int, which: int) -> Node:
            def part(x: Node) -> Node:
                terms = forms[x].terms
                return build.broadcast(
                    terms[term][which] if term < len(terms) else build.constant(0, x.dtype), x.shape
                )

            return node.replaced([part(x) if x in forms else x for x in node.operands])

        terms = [(side(n, 0), side(n, 1)) for n in range(max(len(form.terms) for form in forms.values()))]
        roots = frozenset[Node]().union(*[form.roots for form in forms.values()])
        # Filling an array piece by piece is as long as the user's loop, and costs the same at each step.
        steps = max(form.steps for form in forms.values()) + (not is_write)
        return [_Form(node, terms, roots, steps)] if len(roots) <= _MOST_ROOTS else []

    def _look_into(self, loop: Loop) -> None:
        """Where the body squares a root from outside, a twin loop gets its square as one more operand."""
        parts = LoopParts.of(loop)
        marked: dict[Node, Node] = {}
        for group in (parts.sequences, parts.invariants):
            for inner, outer in list(group.items()):
                if outer in self._forms:
                    square, value = stand_in(inner), stand_in(inner)
                    group[square], group[value] = self._square(outer), outer
                    always = build.constant(True, BOOL)
                    marked[inner] = build.apply("where", always, value, build.apply("sqrt", square))
        if marked:
            parts.substitute(marked)
            if not Squares(parts.body_nodes(), ()).roots.isdisjoint(marked.values()):
                self._results[loop] = build.results(parts.assembled(loop))


def _is_square(node: Node) -> bool:
    match node.op, node.operands:
        case "multiply", (x, y):
            return x is y
        case "pow", (_, nodes.Constant() as power):
            return bool((power.value == 2).all())
    return node.op == "square"


def _unshaped(node: Node) -> Node:
    while isinstance(node, nodes.Reshape):
        node = node.operands[0]
    return node


def _radicand(node: Node) -> Node | None:
    """What `node` is the root of, if it is a norm or `std`, a root of squares, or one marked for a loop."""
    if node.op == "sqrt" and node.dtype.kind == "f":
        return node.operands[0] if _is_sum_of_squares(node.operands[0]) else None
    if node.op != "where" or node.operands[2].op != "sqrt":
        return None
    condition, yes, root = node.operands
    if isinstance(condition, nodes.Constant):
        is_marked = not condition.shape and condition.value and isinstance(yes, nodes.Input)
        return root.operands[0] if is_marked and isinstance(root.operands[0], nodes.Input) else None
    is_guard = condition.op == "equal" and condition.operands[0] is root.operands[0]
    return root.operands[0] if is_guard and _is_zero(yes) and _is_zero(condition.operands[1]) else None


def _is_zero(node: Node) -> bool:
    return isinstance(node, nodes.Constant) and not node.value.any()


def _is_sum_of_squares(node: Node) -> bool:
    pending = [node]
    for count, x in enumerate(pending):
        if count > _MOST_TERMS * _MOST_STEPS:
            return False
        if x.op in ("add", "sum") or isinstance(x, nodes.View):
            pending += x.operands
        elif x.op == "divide" and _is_count(x.operands[1]):
            pending.append(x.operands[0])
        elif x.op != "square" and not (x.op in ("multiply", "matmul") and _is_by_itself(x)):
            return False
    return True


def _is_count(node: Node) -> bool:
    node = node.operands[0] if node.op == "astype" else node
    return isinstance(node, nodes.Constant) and bool((node.value > 0).all())


def _is_by_itself(product: Node) -> bool:
    a, b = product.operands
    return a is b if product.op == "multiply" else product.shape == (1, 1) and _unshaped(a) is _unshaped(b)
