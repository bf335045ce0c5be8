"""Loops and branches that carry the token of effects."""

import lazytensor as lt
from lazytensor.tensor import ordering
from lazytensor.tensor.tensor import Tensor, node_of


def _carrying(function):
    def inner(*args):
        *others, (token, value) = args
        ordering.current().advance(node_of(token))
        value = function(*others, value)
        return Tensor(ordering.current().last), value

    return inner


def _ended(token, value):
    ordering.current().advance(node_of(token))
    return value


def loop(steps, body, init):
    return _ended(*lt.fori_loop(0, steps, _carrying(body), (Tensor(ordering.current().last), init)))


def branch(condition, yes, value):
    return _ended(*lt.cond(condition, _carrying(yes), lambda x: x, (Tensor(ordering.current().last), value)))


def scan(length, body, init, **options):
    start = Tensor(ordering.current().last), init
    return _ended(
        *lt.scan(lambda carry, _: (_carrying(body)(carry), None), start, length=length, **options)[0]
    )
