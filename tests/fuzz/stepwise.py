"""Loops as Python loops, lanes one by one, and derivatives by dual numbers: what compositions must equal."""

import itertools
import operator

import numpy as np

_tags = itertools.count(1)


class Dual:
    """A value and its tangent in one derivative. Both may be Duals of the derivatives around that one."""

    __array_ufunc__ = None

    def __init__(self, tag, value, tangent):
        self.tag, self.value, self.tangent, self.shape = tag, value, tangent, np.shape(value)

    def __add__(self, other):
        return _linear(operator.add, self, other)

    def __sub__(self, other):
        return _linear(operator.sub, self, other)

    def __rsub__(self, other):
        return _linear(operator.sub, other, self)

    def __mul__(self, other):
        return _product(operator.mul, self, other)

    def __matmul__(self, other):
        return _product(operator.matmul, self, other)

    def __rmatmul__(self, other):
        return _product(operator.matmul, other, self)

    def __truediv__(self, other):
        return self * _reciprocal(other)

    def __rtruediv__(self, other):
        return other * _reciprocal(self)

    def __getitem__(self, index):
        return _linear(lambda x: x[index], self)

    def __gt__(self, number):
        return self.value > number

    __radd__, __rmul__ = __add__, __mul__


def _tag(x):
    return x.tag if isinstance(x, Dual) else 0


def _parts(x, tag):
    return (x.value, x.tangent) if _tag(x) == tag else (x, np.zeros(np.shape(x)))


def _linear(function, *operands):
    if not (tag := max(map(_tag, operands))):
        return function(*operands)
    values, tangents = zip(*[_parts(x, tag) for x in operands], strict=True)
    return Dual(tag, _linear(function, *values), _linear(function, *tangents))


def _product(times, a, b):
    tag = max(_tag(a), _tag(b))
    if _tag(b) != tag:
        return Dual(tag, times(a.value, b), times(a.tangent, b))
    if _tag(a) != tag:
        return Dual(tag, times(a, b.value), times(a, b.tangent))
    return Dual(tag, times(a.value, b.value), times(a.tangent, b.value) + times(a.value, b.tangent))


def _elementary(function, slope):
    def apply(x):
        if not isinstance(x, Dual):
            return function(x)
        y = apply(x.value)
        return Dual(x.tag, y, slope(x.value, y) * x.tangent)

    return apply


_reciprocal = _elementary(lambda x: 1 / x, lambda x, y: -1 * y * y)
_ELEMENTARY = {
    "sin": _elementary(np.sin, lambda x, y: _ELEMENTARY["cos"](x)),
    "cos": _elementary(np.cos, lambda x, y: -1 * _ELEMENTARY["sin"](x)),
    "tanh": _elementary(np.tanh, lambda x, y: 1 - y * y),
    "sqrt": _elementary(np.sqrt, lambda x, y: 0.5 / y),
}


def _map(function, *trees):
    if isinstance(trees[0], dict):
        return {key: _map(function, *[tree[key] for tree in trees]) for key in trees[0]}
    if isinstance(trees[0], tuple | list):
        return type(trees[0])(_map(function, *parts) for parts in zip(*trees, strict=True))
    return None if trees[0] is None else function(*trees)


class Stepwise:
    """An `xp` that shares no code with lazytensor."""

    constant, arange = staticmethod(np.array), staticmethod(np.arange)

    def __getattr__(self, name):
        """Any other function is linear in its first argument."""
        return _ELEMENTARY.get(name) or (
            lambda x, *args, **options: _linear(lambda y: getattr(np, name)(y, *args, **options), x)
        )

    def concat(self, parts, axis):
        return _linear(lambda *xs: np.concat(xs, axis), *parts)

    def stack(self, parts, axis):
        return _linear(lambda *xs: np.stack(xs, axis), *parts)

    def where(self, mask, a, b):
        return _linear(lambda x, y: np.where(mask, x, y), a, b)

    def jit(self, function):
        return function

    def cond(self, holds, yes, no, *args):
        return yes(*args) if holds else no(*args)

    def fori_loop(self, low, high, body, carry):
        for step in range(low, high):
            carry = body(step, carry)
        return carry

    def while_loop(self, goes_on, body, carry, max_steps=None):
        while goes_on(carry):
            carry = body(carry)
        return carry

    def scan(self, body, carry, xs, length, reverse=False, checkpoint=False):
        if not length:
            _, row = body(carry, _map(lambda x: np.zeros(x.shape[1:], getattr(x, "dtype", float)), xs))
            return carry, _map(lambda y: np.zeros((0, *np.shape(y))), row)
        rows = [None] * length
        for step in range(length)[:: -1 if reverse else 1]:
            carry, rows[step] = body(carry, _map(operator.itemgetter(step), xs))
        return carry, _map(lambda *ys: self.stack(ys, 0), *rows)

    def vmap(self, function, in_axes, out_axes):
        def mapped(*args):
            pairs = list(zip(args, in_axes, strict=True))
            lanes = [
                function(*[x if axis is None else self.take(x, lane, axis) for x, axis in pairs])
                for lane in range(max(x.shape[axis] for x, axis in pairs if axis is not None))
            ]
            return _map(lambda *ys: self.stack(ys, out_axes), *lanes)

        return mapped

    def jvp(self, function, primals, tangents):
        tag = next(_tags)
        found = function(*[Dual(tag, x, t) for x, t in zip(primals, tangents, strict=True)])
        return _map(lambda y: _parts(y, tag)[0], found), _map(lambda y: _parts(y, tag)[1], found)

    def jacobian(self, function):
        def columns(x):
            basis = np.eye(np.prod(shape := np.shape(x), dtype=int)).reshape(-1, *shape)
            found = self.stack([self.jvp(function, (x,), (unit,))[1] for unit in basis], -1)
            return self.reshape(found, found.shape[:-1] + shape)

        return columns

    grad, grad_along = jacobian, jvp


class Copying(Stepwise):
    """For programs that write: a carry is a private copy, and so is what a loop or a branch returns."""

    def __getattr__(self, name):
        return getattr(np, name)

    def look_at(self, x):
        """It has been computed already."""

    def cond(self, *args):
        return _copied(super().cond(*args))

    def fori_loop(self, low, high, body, carry):
        return _copied(super().fori_loop(low, high, lambda step, c: body(step, _copied(c)), carry))

    def while_loop(self, goes_on, body, carry, max_steps=None):
        return _copied(super().while_loop(goes_on, lambda c: body(_copied(c)), carry))

    def scan(self, body, *args, **options):
        return _copied(super().scan(lambda c, row: body(_copied(c), row), *args, **options))


def _copied(tree):
    return _map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, tree)
