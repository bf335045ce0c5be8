"""Nested tuples, lists, dicts, named tuples and dataclasses, handled leaf by leaf as in `jax.tree`.

`None` is a container with no leaves. A dict's leaves come in the order of its sorted keys, though a
rebuilt dict keeps the order it had. A dataclass field with `metadata={"static": True}` is no leaf.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

__all__ = ["all", "flatten", "leaves", "map", "ravel", "reduce", "structure", "unflatten"]

MAX_DEPTH = 100

_IsLeaf: TypeAlias = Callable[[Any], bool] | None
# A leaf is None. A container is (type, keys or field names, children, what else rebuilding it takes).
Layout: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Layout, ...], Any] | None"
_NO_INITIALIZER: Any = object()
_ALL = slice(None)


@dataclasses.dataclass(frozen=True, slots=True, eq=False, repr=False)
class Structure:
    """A tree without its leaves. Equality ignores the order of a dict's keys, which `layout` keeps."""

    _layout: Layout
    num_leaves: int

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The tree with these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"the structure {self} has {self.num_leaves} leaves, but got {len(leaves)}")
        return _rebuild(self._layout, iter(leaves))

    def flatten_up_to(self, tree: Any, name: str = "tree") -> list[Any]:
        """What `tree` holds where this structure has leaves. Errors call the tree `name`."""
        found: list[Any] = []
        _match(self._layout, tree, name, found)
        return found

    def paths(self) -> list[str]:
        """How Python reaches each leaf from the root, such as `['layers'][0].bias`."""
        return list(_paths(self._layout, ""))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and _unordered(self._layout) == _unordered(other._layout)

    def __hash__(self) -> int:
        return hash(_unordered(self._layout))

    def __repr__(self) -> str:
        return _describe(self._layout)


def flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves in order, and the structure that puts them back."""
    found: list[Any] = []
    layout = _walk(tree, is_leaf, found, [])
    return found, Structure(layout, len(found))


def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    return treedef.unflatten(leaves)


def leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves in order."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: _IsLeaf = None) -> Structure:
    """The nesting without the leaves."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _IsLeaf = None) -> Any:
    """A tree of `f(leaf, *others)`, where the others are at the same place in each of `rest`."""
    found, treedef = flatten(tree, is_leaf)
    others = [treedef.flatten_up_to(other) for other in rest]
    results = [f(*row) for row in zip(found, *others, strict=True)]
    return _rebuild(treedef._layout, iter(results), keeps_caches=False)


def reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _NO_INITIALIZER,
    is_leaf: _IsLeaf = None,
) -> Any:
    """`functools.reduce` over the leaves."""
    start = () if initializer is _NO_INITIALIZER else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *start)


def all(tree: Any, *, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """All the leaves as one vector, and the function that turns such a vector back into a tree.

    Both work on NumPy arrays and on Tensors. Leaves of one dtype come back in the vector's dtype, and
    leaves of several each in its own.
    """
    found, treedef = flatten(tree)
    if any(isinstance(leaf, np.ndarray) and hasattr(leaf, "mask") for leaf in found):
        raise TypeError("ravel would lose the mask of a masked array: pass x.filled(value)")
    arrays = [leaf if hasattr(leaf, "__array_function__") else np.asarray(leaf) for leaf in found]
    shapes, dtypes = [array.shape for array in arrays], [array.dtype for array in arrays]
    ends = list(itertools.accumulate([array.size for array in arrays], initial=0))
    mixed = len(set(dtypes)) > 1

    def unravel(vector: Any) -> Any:
        if np.shape(vector) != (ends[-1],):
            raise ValueError(f"expected a vector of shape ({ends[-1]},), but got shape {np.shape(vector)}")
        cuts = zip(itertools.pairwise(ends), shapes, strict=True)
        pieces = [np.reshape(vector[start:stop], shape) for (start, stop), shape in cuts]
        return treedef.unflatten(
            [
                piece.astype(dtype if mixed else piece.dtype)
                for piece, dtype in zip(pieces, dtypes, strict=True)
            ]
        )

    return np.concatenate([array.reshape(-1) for array in arrays] or [np.zeros(0)]), unravel


class StandIn(type):
    """The type of a loaded program's named tuples and dataclasses, which match by their fields alone."""


class _Mapping(NamedTuple):
    order: tuple[Any, ...]
    default_factory: Any


def _open(value: Any) -> tuple[tuple[Any, ...] | None, Sequence[Any], Any] | None:
    """A container's keys, children and other state, or None for a leaf."""
    kind = type(value)
    if kind is tuple or kind is list:
        return None, value, None
    if kind is np.ndarray:
        return None
    if kind is dict or kind is defaultdict or (kind is OrderedDict and not _has_public_attributes(value)):
        order = tuple(value)
        keys = order if kind is OrderedDict else _sorted(order)
        return keys, [value[key] for key in keys], _Mapping(order, getattr(value, "default_factory", None))
    if value is None:
        return None, (), None
    if isinstance(value, tuple) and hasattr(kind, "_fields") and not (kind.__dictoffset__ and vars(value)):
        return kind._fields, tuple.__getitem__(value, _ALL), None
    if dataclasses.is_dataclass(kind):
        fields = [field for field in dataclasses.fields(kind) if _holds(value, field.name)]
        if kind.__dictoffset__:  # which holds what a property shows
            fields = [field for field in fields if type(getattr(kind, field.name, None)) is not property]
        read = object.__getattribute__  # a class's own hook will run on the rebuilt object
        static = {field.name: read(value, field.name) for field in fields if field.metadata.get("static")}
        # Rebuilding does not run __post_init__ again, so the attributes that it set are children too.
        attributes = dict.fromkeys([field.name for field in fields] + list(getattr(value, "__dict__", ())))
        attributes |= dict.fromkeys([name for name in _slots(kind) if _holds(value, name)])
        names = tuple([name for name in attributes if name not in static])
        return names, [read(value, name) for name in names], tuple(static.items())
    return None


def _holds(value: Any, name: str) -> bool:
    try:
        object.__getattribute__(value, name)
    except AttributeError:
        return False
    return True


def _has_public_attributes(value: Any) -> bool:
    return any(not name.startswith("_") for name in vars(value))  # unlike PyTorch's `state_dict()`


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> tuple[str, ...]:
    members = [pair for base in kind.__mro__ for pair in vars(base).items()]
    return tuple([name for name, member in members if type(member) is MemberDescriptorType])


def _sorted(keys: tuple[Any, ...]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(keys))
    except TypeError:
        return tuple(sorted(keys, key=repr))


def _walk(value: Any, is_leaf: _IsLeaf, found: list[Any], parents: list[int]) -> Layout:
    opened = None if is_leaf is not None and is_leaf(value) else _open(value)
    if opened is None:
        found.append(value)
        return None
    if id(value) in parents:
        raise ValueError(f"a {type(value).__name__} contains itself, so its nesting has no end")
    if len(parents) >= MAX_DEPTH:
        raise ValueError(f"containers are nested more than {MAX_DEPTH} deep: flatten some of the levels")
    keys, children, state = opened
    parents.append(id(value))
    layouts = tuple([_walk(child, is_leaf, found, parents) for child in children])
    parents.pop()
    return type(value), keys, layouts, state


def _rebuild(layout: Layout, supply: Iterator[Any], keeps_caches: bool = True) -> Any:
    if layout is None:
        return next(supply)
    kind: Any
    kind, keys, layouts, state = layout
    children = [next(supply) if child is None else _rebuild(child, supply, keeps_caches) for child in layouts]
    if keys is None:
        return None if kind is type(None) else kind(children)
    if state is None:
        return tuple.__new__(kind, children)
    named = dict(zip(keys, children, strict=True))
    if isinstance(state, _Mapping):
        items = {key: named[key] for key in state.order}
        return defaultdict(state.default_factory, items) if kind is defaultdict else kind(items)
    instance = object.__new__(kind)
    for name, child in (*named.items(), *state):
        if keeps_caches or not is_cached(kind, name):
            object.__setattr__(instance, name, child)
    return instance


def is_cached(kind: type, name: str) -> bool:
    """Whether this attribute only keeps what a property has computed from the others."""
    return isinstance(getattr(kind, name, None), functools.cached_property)


def _steps(kind: type, keys: tuple[Any, ...] | None, count: int) -> list[str]:
    if keys is None:
        return [f"[{position}]" for position in range(count)]
    return [f"[{key!r}]" if issubclass(kind, dict) else f".{key}" for key in keys]


def _paths(layout: Layout, prefix: str) -> Iterator[str]:
    if layout is None:
        yield prefix
        return
    kind, keys, children, _ = layout
    for step, child in zip(_steps(kind, keys, len(children)), children, strict=True):
        yield from _paths(child, prefix + step)


def _match(layout: Layout, value: Any, path: str, found: list[Any]) -> None:
    if layout is None:
        found.append(value)
        return
    kind, keys, layouts, state = layout
    opened = _open(value) if type(value) is kind else None
    if opened is None and isinstance(kind, StandIn):
        opened = _opened_like(value, kind, keys or (), state)
    if (
        opened is None
        or (opened[0], len(opened[1])) != (keys, len(layouts))
        or (opened[2] != state and not isinstance(state, _Mapping))
    ):
        raise ValueError(f"{path} is nested as {structure(value)}, but should be {_describe(layout)}")
    for step, child, item in zip(_steps(kind, keys, len(layouts)), layouts, opened[1], strict=True):
        _match(child, item, path + step, found)


def _opened_like(value: Any, kind: type, names: tuple[str, ...], state: Any) -> Any:
    """`_open` for any container with these field names, and for a plain tuple in place of a named one."""
    if type(value) is tuple and issubclass(kind, tuple):
        return names, value, state
    keys, children, own = _open(value) or (None, (), None)
    if keys is None or set(keys) != set(names):
        return None
    named = dict(zip(keys, children, strict=True))
    return names, [named[name] for name in names], own if type(own) is tuple and (own or state) else state


def _unordered(layout: Layout) -> Any:
    if layout is None:
        return None
    kind, keys, children, state = layout
    return (
        kind,
        keys,
        tuple([_unordered(c) for c in children]),
        None if isinstance(state, _Mapping) else state,
    )


def _describe(layout: Layout) -> str:
    if layout is None:
        return "*"
    kind, keys, children, state = layout
    parts = [_describe(child) for child in children]
    if kind is type(None):
        return "None"
    if keys is None:
        return f"[{', '.join(parts)}]" if kind is list else f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    pairs = list(zip(keys, parts, strict=True))
    if isinstance(state, _Mapping):
        text = "{" + ", ".join(f"{key!r}: {part}" for key, part in pairs) + "}"
        return text if kind is dict else f"{kind.__name__}({text})"
    return f"{kind.__name__}({', '.join(f'{key}={part}' for key, part in (*pairs, *(state or ())))})"


def __dir__() -> list[str]:
    return __all__
