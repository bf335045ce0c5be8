"""What every optimizer is made of.

This package is plain NumPy code, so it computes at once on NumPy arrays and records on Tensors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.capture.entry import call_held
from lazytensor.errors import user_line

__all__ = ["EmptyState", "GradientTransformation", "apply_updates", "chain", "identity"]


class GradientTransformation(NamedTuple):
    """`init(params)` gives a state, and `update(gradients, state, params=None)` gives (updates, state)."""

    init: Callable[[Any], Any]
    update: Callable[..., tuple[Any, Any]]


class EmptyState(NamedTuple):
    """The state of a transformation that remembers nothing."""


def apply_updates(params: Any, updates: Any) -> Any:
    """New parameters: the sums of the old ones and their updates, in the old ones' dtypes."""
    return paired(lambda param, update: like(param + update, param), params, updates, "updates")


def chain(*args: GradientTransformation) -> GradientTransformation:
    """The transformations one after another. Its state is the tuple of theirs."""
    for step in args:
        if not hasattr(step, "init") or not hasattr(step, "update"):
            raise TypeError(
                f"{user_line()}: chain takes transformations as separate arguments, as in "
                f"chain(clip(1.0), adam(1e-3)), but got a {type(step).__name__}"
            )

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if type(state) not in (tuple, list) or len(state) != len(args):
            raise ValueError(
                f"{user_line()}: this is not the optimizer's state. Call update(gradients, state, params), "
                "with the state from the same optimizer's init(params) or last update"
            )
        states = []
        for step, old in zip(args, state, strict=True):
            updates, new = call_held(step.update, updates, old, params)
            states.append(new)
        return updates, tuple(states)

    return GradientTransformation(lambda params: tuple(call_held(step.init, params) for step in args), update)


def identity() -> GradientTransformation:
    """Leave the updates as they are."""
    return without_state(lambda updates: updates)


def without_state(change: Callable[[Any], Any]) -> GradientTransformation:
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        return change(updates), state

    return GradientTransformation(lambda params: EmptyState(), update)


def paired(combine: Callable[[Any, Any], Any], params: Any, others: Any, name: str) -> Any:
    """`tree.map` over two trees whose leaves have the same shapes: broadcasting would hide a mistake."""
    leaves, structure = tree.flatten(params)
    pairs = list(zip(leaves, structure.flatten_up_to(others, f"{user_line()}: {name}"), strict=True))
    for position, (leaf, other) in enumerate(pairs):
        if np.shape(leaf) != np.shape(other):
            raise ValueError(
                f"{user_line()}: {name}{structure.paths()[position]} has shape {np.shape(other)}, but its "
                f"parameter has shape {np.shape(leaf)}"
            )
    return structure.unflatten([combine(leaf, other) for leaf, other in pairs])


def like(value: Any, leaf: Any) -> Any:
    """`value` in the dtype of `leaf`, so that float32 parameters and states stay float32."""
    if not hasattr(value, "dtype"):
        return value
    dtype = np.result_type(leaf)
    return value if value.dtype == dtype else value.astype(dtype)


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if np.result_type(x).kind == "c" else x * x


def zeros(params: Any, dtype: Any = None) -> Any:
    # [()] makes a 0-d array the scalar that a compiled step returns for it.
    return tree.map(lambda leaf: np.zeros_like(leaf, dtype)[()], params)


def next_count(count: Any) -> Any:
    """One more step. The count stops at the greatest int32, rather than wrap."""
    return count + (count < np.iinfo(np.int32).max)
