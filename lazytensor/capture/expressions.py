"""The value of each kind of expression, and assignment to each kind of target."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from lazytensor.capture import attributes, closures, items, iteration, lists, members, operators, texts
from lazytensor.capture.branches import branch, definite, distributed, split, unless
from lazytensor.capture.definitions import ITERABLE
from lazytensor.capture.frames import Frame
from lazytensor.capture.journal import Place
from lazytensor.capture.loops import Body
from lazytensor.capture.values import DEAD, NUMBERS, UNBOUND, Choice
from lazytensor.errors import InternalError, LazyTensorError, NamedOrigin, Origin, user_line
from lazytensor.graph.nodes import Node
from lazytensor.tensor import unknown
from lazytensor.tensor.arguments import python_kind
from lazytensor.tensor.history import history_of
from lazytensor.tensor.scopes import current, moments
from lazytensor.tensor.tensor import Tensor, held_node, node_of

_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def evaluate(frame: Frame, node: ast.expr) -> Any:
    return (_EVALUATORS.get(type(node)) or unsupported)(frame, node)


def unsupported(frame: Frame, node: ast.AST) -> Any:
    def refuse() -> None:
        raise LazyTensorError(
            f"{user_line()}: this kind of syntax ({type(node).__name__}) cannot be compiled. Move it out "
            "of the compiled function"
        )

    frame.at(node, refuse)


def _name(frame: Frame, node: ast.Name) -> Any:
    place = frame.place(node.id)
    value = place.get()
    if type(value) in NUMBERS:
        return value
    return frame.at(node, _loaded, frame, node.id, place)


@distributed
def _loaded(frame: Frame, name: str, place: Place) -> Any:
    value = members.bound(place.get())
    if value is DEAD:
        raise InternalError(f"{user_line()}: the variable {name!r} was dropped before its last use")
    if value is not UNBOUND:
        return value
    if name in frame.definition.variables:
        raise UnboundLocalError(
            f"cannot access local variable {name!r} where it is not associated with a value"
        )
    if name in frame.variables or not hasattr(builtins, name):
        raise NameError(f"name {name!r} is not defined", name=name)
    is_guarded = name in ("print", "input", "open")  # the ones that people replace
    return members.attribute(builtins, name).get() if is_guarded else getattr(builtins, name)


def _binary(frame: Frame, node: ast.BinOp) -> Any:
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):  # a long formula is no deep recursion
        chain.append(chain[-1].left)
    value = evaluate(frame, chain[-1].left)
    for step in reversed(chain):
        right, function = evaluate(frame, step.right), operators.FUNCTIONS[type(step.op)]
        value = _way_for(frame, value)(frame, step, operators.binary, function, value, right)
    return value


def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    owner = evaluate(frame, node.value)
    return _way_for(frame, owner)(frame, node, attributes.get, owner, node.attr)


def _way_for(frame: Frame, operand: Any) -> Callable[..., Any]:
    """Where its `__init__` has raised, an object is half made."""
    may_have_raised = frame.session.unwinding.get() is not False
    return guarded if may_have_raised and attributes.has_own_state(operand) else Frame.at


def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return frame.at(node, operators.negated, condition(frame, node.operand))
    return frame.at(node, operators.unary, operators.FUNCTIONS[type(node.op)], evaluate(frame, node.operand))


def condition(frame: Frame, node: ast.expr) -> Any:
    """The truth of an expression whose value is not needed."""
    if not isinstance(node, ast.BoolOp):
        return frame.at(node, operators.truth, evaluate(frame, node))
    is_or = isinstance(node.op, ast.Or)

    def rest(at: int) -> Any:
        test = condition(frame, node.values[at])
        if at + 1 == len(node.values):
            return test
        sides = (lambda: is_or, lambda: rest(at + 1))
        return frame.at(node, branch, test, *(sides if is_or else sides[::-1]))

    return refined(frame, node, lambda: rest(0))


def _tested_names(node: ast.expr) -> list[str]:
    """The variables whose truth, or whose being None, a test asks about."""
    if isinstance(node, ast.BoolOp):
        return [name for value in node.values for name in _tested_names(value)]
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        return _tested_names(node.left)
    return (
        _tested_names(node.operand)
        if isinstance(node, ast.UnaryOp)
        else [node.id]
        if isinstance(node, ast.Name)
        else []
    )


def refined(frame: Frame, test: ast.expr, action: Callable[[], Any]) -> Any:
    """Do `action` for each option of a variable that `test` asks about, so that each side knows its own."""
    for name in _tested_names(test):
        if name in frame.variables and type(choice := (place := frame.variables[name]).get()) is Choice:

            def chosen(option: Any, place: Place = place) -> Any:
                frame.session.journal.write(place, option)
                return refined(frame, test, action)

            if len(choice.options) == 2:
                return frame.at(test, split, choice, chosen)
    return action()


def _boolean(frame: Frame, node: ast.BoolOp) -> Any:
    def rest(at: int) -> Any:
        value = evaluate(frame, node.values[at])
        if at + 1 == len(node.values):
            return value
        is_or = isinstance(node.op, ast.Or)
        known = is_or if isinstance(value, Tensor) and python_kind(value) is bool else value
        sides = (lambda: known, lambda: rest(at + 1))
        return frame.at(
            node, branch, frame.at(node, operators.truth, value), *(sides if is_or else sides[::-1])
        )

    return refined(frame, node, lambda: rest(0))


def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    def either() -> Any:
        test = condition(frame, node.test)
        return frame.at(
            node, branch, test, lambda: evaluate(frame, node.body), lambda: evaluate(frame, node.orelse)
        )

    return refined(frame, node.test, either)


def _compare(frame: Frame, node: ast.Compare) -> Any:
    def rest(at: int, left: Any) -> Any:
        right = evaluate(frame, node.comparators[at])
        value = frame.at(node, operators.compare, type(node.ops[at]), left, right)
        if at + 1 == len(node.ops):
            return value
        return frame.at(
            node, branch, frame.at(node, operators.truth, value), lambda: rest(at + 1, right), lambda: value
        )

    return rest(0, evaluate(frame, node.left))


def _values(frame: Frame, nodes: Sequence[ast.expr], keeps_blocks: bool = False) -> list[Any]:
    found: list[Any] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            found.append(evaluate(frame, node))
        elif type(value := evaluate(frame, node.value)) is list and keeps_blocks:
            found += lists.items(value)
        else:
            found += frame.at(node, iteration.listed, value)
    return found


def _pairs(frame: Frame, node: ast.AST, mapping: Any) -> dict[Any, Any]:
    found: dict[Any, Any] = frame.at(node, frame.session.call, dict, (mapping,), {})
    if type(found) is not dict or frame.session.orders.open(found):
        frame.at(node, _refuse_keywords)
    return found


def _refuse_keywords() -> None:
    raise LazyTensorError(
        f"{user_line()}: these keywords depend on the path taken at run time. Give the dict all its keys"
    )


def _dict(frame: Frame, node: ast.Dict) -> Any:
    session, found = frame.session, _made(frame, {})
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            frame.at(node, session.call, dict.update, (found, evaluate(frame, value)), {})
            continue
        name, item = frame.at(key, _key, evaluate(frame, key)), evaluate(frame, value)
        if id(found) in session.orders:
            frame.at(key, items.to_dict, found, name, item)
        else:
            found[name] = item
    return found


def _key(value: Any) -> Any:
    if type(value) is Choice:
        unknown.refuse(node_of(value.index), "a key of a dict or set")
    return members.hashable(value)


def _made(frame: Frame, container: Any) -> Any:
    frame.session.journal.note_birth(container)
    return container


def _call(frame: Frame, node: ast.Call) -> Any:
    began = next(moments)
    function, kwargs = evaluate(frame, node.func), {}
    if function is zip and not node.keywords and [type(x) for x in node.args] == [ast.Starred]:
        return guarded(frame, node, iteration.transposed, evaluate(frame, node.args[0].value))  # type: ignore[attr-defined]
    args = _values(frame, node.args)
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        for name, item in ({keyword.arg: value} if keyword.arg else _pairs(frame, node, value)).items():
            if name in kwargs:
                raise TypeError(f"got multiple values for keyword argument {name!r}")
            kwargs[name] = item
    if node is frame.session.discarded:
        frame.session.discarded_callee = function.__func__ if type(function) is MethodType else function
    if function is super and not args:
        args = [frame.place(name).get() for name in ("__class__", frame.definition.parameters[0])]
    return _guarded_call(frame, node, began, function, args, kwargs)


def _guarded_call(frame: Frame, node: ast.AST, began: int, function: Any, args: Any, kwargs: Any) -> Any:
    """A call whose arguments were evaluated since the moment `began`."""
    session = frame.session
    if session.unwinding.get() is False:
        return frame.at(node, session.call, function, args, kwargs)

    def call() -> Any:
        session.journal.renew_iterators(began)  # the path that has raised drops those made for this call
        return session.call(function, args, kwargs)

    return guarded(frame, node, call)


def guarded(frame: Frame, node: ast.AST, action: Callable[..., Any], *args: Any) -> Any:
    """Do something that may write, on the paths on which this statement has not raised."""
    if frame.session.unwinding.get() is False:
        return frame.at(node, action, *args)
    return frame.at(node, unless, frame.session.unwinding, lambda: action(*args))


def _joined(frame: Frame, node: ast.JoinedStr) -> Any:
    parts = _values(frame, node.values)
    if all(type(part) is str for part in parts):
        return "".join(parts)
    return frame.at(node, texts.text, "".join, (parts,), {})


def _formatted(frame: Frame, node: ast.FormattedValue) -> Any:
    value = evaluate(frame, node.value)
    if node.conversion in _CONVERSIONS:
        value = frame.at(node, texts.text, _CONVERSIONS[node.conversion], (value,), {})
    return frame.at(
        node, texts.text, format, (value, evaluate(frame, node.format_spec) if node.format_spec else ""), {}
    )


def function(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Any:
    found, given = closures.function_of(frame, frame.definition.code_of(node)), node.args
    found.__defaults__ = tuple(_values(frame, given.defaults)) or None
    pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    found.__kwdefaults__ = {name.arg: evaluate(frame, value) for name, value in pairs if value} or None
    return found


def _comprehension(frame: Frame, node: Any) -> Any:
    began, iterable = next(moments), evaluate(frame, node.generators[0].iter)
    if type(iterable) is Choice and isinstance(node, ast.SetComp | ast.DictComp):  # each has its own order
        return frame.at(node, split, iterable, lambda option: _comprehended(frame, node, began, option))
    return _comprehended(frame, node, began, iterable)


def _comprehended(frame: Frame, node: Any, began: int, iterable: Any) -> Any:
    session = frame.session
    is_long = len(node.generators) > 1 or iteration.is_long(iterable)
    is_eager = not isinstance(node, ast.GeneratorExp) or node in frame.definition.drained
    found = frame.at(node, closures.as_concrete, frame, node, iterable) if is_long and is_eager else None
    if found is None:
        inner = frame.at(
            node, Frame, session, frame.definition.generator_of(node), frame.namespace, frame.variables
        )
        inner.variables[ITERABLE].set(iterable)
        found = session.generator(inner)
    elif isinstance(node, ast.GeneratorExp):
        found = session.made(iter(found))
    kind = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}.get(type(node))
    return _guarded_call(frame, node, began, kind, (found,), {}) if kind else found


def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    assign(frame, node.target, value := evaluate(frame, node.value))
    return value


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> None:
    if (consumer := frame.consumer) is None:
        unsupported(frame, node)
    elif isinstance(node, ast.Yield):
        guarded(frame, node, consumer, evaluate(frame, node.value) if node.value else None)
    else:
        frame.at(node, iteration.each, evaluate(frame, node.value), Body(consumer, frame.returned))


_EVALUATORS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Constant: lambda frame, node: node.value,
    ast.Name: _name,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _compare,
    ast.Call: _call,
    ast.Attribute: _attribute,
    ast.Subscript: lambda frame, node: frame.at(
        node, items.get, evaluate(frame, node.value), evaluate(frame, node.slice)
    ),
    ast.Slice: lambda frame, node: slice(
        *[x and evaluate(frame, x) for x in (node.lower, node.upper, node.step)]
    ),
    ast.Tuple: lambda frame, node: tuple(_values(frame, node.elts)),
    ast.List: lambda frame, node: _made(frame, _values(frame, node.elts, keeps_blocks=True)),
    ast.Set: lambda frame, node: frame.at(node, frame.session.call, set, (_values(frame, node.elts),), {}),
    ast.Dict: _dict,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.Lambda: function,
    ast.NamedExpr: _named,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), _comprehension),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
}


def bind(frame: Frame, node: ast.AST, name: str, value: Any) -> None:
    guarded(frame, node, frame.session.write, frame.place(name), value)


def _name_node(node: Node, name: str) -> None:
    """For reports and pictures, the first variable that holds a result names it."""
    if type(node.origin) is Origin and node.operands and history_of(node).trace is current.scope.trace:
        node.origin = origin = NamedOrigin(*node.origin)
        origin.name, origin.op = name, node.op


def assign(frame: Frame, target: ast.expr, value: Any) -> None:
    """With UNBOUND for `value`, it deletes."""
    if isinstance(target, ast.Name):
        bind(frame, target, target.id, value)
        if type(value) is Tensor:
            _name_node(held_node(value), target.id)
    elif isinstance(target, ast.Attribute):
        guarded(frame, target, attributes.assign, evaluate(frame, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        guarded(
            frame, target, items.assign, evaluate(frame, target.value), evaluate(frame, target.slice), value
        )
    elif isinstance(target, ast.Tuple | ast.List):
        found = (
            [value] * len(target.elts)
            if value is UNBOUND
            else frame.at(target, _unpacked, frame, target.elts, value)
        )
        for part, item in zip(target.elts, found, strict=True):
            assign(frame, part.value if isinstance(part, ast.Starred) else part, item)


@distributed
def _unpacked(frame: Frame, targets: Sequence[ast.expr], value: Any) -> Any:
    count, star = len(targets), next((at for at, x in enumerate(targets) if isinstance(x, ast.Starred)), None)
    found = iteration.listed(definite(value), count if star is None else None)
    if len(found) < count - (star is not None):
        raise ValueError(
            f"not enough values to unpack (expected {count - (star is not None)}, got {len(found)})"
        )
    if star is None and len(found) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if star is None:
        return found
    end = len(found) - (count - star - 1)
    return (*found[:star], _made(frame, list(found[star:end])), *found[end:])
