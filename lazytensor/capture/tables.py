"""A set whose members depend on data: a hash table in plain Python, which is compiled with its user."""

# mypy: allow-untyped-defs, allow-untyped-calls

from typing import NoReturn

import numpy as np

from lazytensor.capture.values import Substitute
from lazytensor.errors import LazyTensorError, user_line

_BUCKETS = 4093


def refuse_table(action: str) -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: compiled code cannot {action}, since its members depend on run-time values. "
        "Use sorted() of the set, which is a list"
    )


def _bucket(key):
    if isinstance(key, tuple):
        found = 0
        for part in key:
            found = (found * 67 + _bucket(part)) % _BUCKETS
        return found
    if isinstance(key, (int, np.integer, np.bool)):
        return int(key) % _BUCKETS
    if isinstance(key, (float, np.floating)):
        return int(key) % _BUCKETS if abs(float(key)) < 2.0**63 else 0
    hash(key)
    return 0


class Table(Substitute):
    """`keys` has all that were ever added, and `held` says which are still there.

    Taking members out keeps the order of a Python set. Adding does not, so iteration is then refused.
    """

    def __init__(self, iterable=()):
        self.keys, self.held, self.links = [], [], []
        self.heads, self.count = np.full(_BUCKETS, -1), 0
        self.is_ordered = False
        self.update(iterable)

    def original_class(self):
        return set

    def _find(self, key):
        at = self.heads[_bucket(key)]
        while at >= 0 and self.keys[at] != key:
            at = self.links[at]
        return at

    def members(self):
        return [key for at, key in enumerate(self.keys) if self.held[at]]

    def __iter__(self):
        if not self.is_ordered:
            refuse_table("tell the order of this set")
        return iter(self.members())

    def __len__(self):
        return self.count

    def __contains__(self, key):
        at = self._find(key)
        return bool(at >= 0 and self.held[at])

    def add(self, key):
        self.is_ordered = False
        at = self._find(key)
        if at < 0:
            bucket = _bucket(key)
            self.links.append(self.heads[bucket])
            self.heads[bucket] = len(self.keys)
            self.keys.append(key)
            self.held.append(True)
            self.count += 1
        elif not self.held[at]:
            self.held[at] = True
            self.count += 1

    def discard(self, key):
        at = self._find(key)
        if at >= 0 and self.held[at]:
            self.held[at] = False
            self.count -= 1

    def remove(self, key):
        if key not in self:
            raise KeyError(key)
        self.discard(key)

    def update(self, *iterables):
        for iterable in iterables:
            for key in _members(iterable):
                self.add(key)

    def difference_update(self, *iterables):
        self.is_ordered = False  # Python may rebuild its table
        for iterable in iterables:
            for key in _members(iterable):
                self.discard(key)

    def clear(self):
        self.difference_update(self)

    def copy(self):
        return Table(self)

    def union(self, *iterables):
        found = self.copy()
        found.update(*iterables)
        return found

    def difference(self, *iterables):
        found = self.copy()
        found.difference_update(*iterables)
        return found

    def intersection(self, iterable):
        return Table([key for key in _members(iterable) if key in self])

    def issuperset(self, iterable):
        return all(key in self for key in _members(iterable))

    def __eq__(self, other):
        return isinstance(other, (set, frozenset)) and len(self) == len(other) and self.issuperset(other)

    def __rsub__(self, other):
        return Table(other).difference(self)

    def __ior__(self, *others):
        self.update(*others)
        return self

    def __isub__(self, *others):
        self.difference_update(*others)
        return self

    def _unsupported(self, *_):
        refuse_table("do this with a set")

    __or__ = __ror__ = union
    __and__ = __rand__ = intersection
    __sub__ = difference
    pop = issubset = isdisjoint = intersection_update = symmetric_difference = _unsupported
    __iand__ = __xor__ = __rxor__ = __le__ = __lt__ = __ge__ = __gt__ = __repr__ = _unsupported


def _members(iterable):
    return iterable.members() if hasattr(iterable, "is_ordered") else iterable
