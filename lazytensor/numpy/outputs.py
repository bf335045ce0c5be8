"""Results that go into an array of the caller's: `out`, `where` and a ufunc's other keywords."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import broadcast_shapes, shapes_may_agree
from lazytensor.tensor import unknown
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import check_cast, require, tensor
from lazytensor.tensor.evaluation import lent_value
from lazytensor.tensor.stores import assigned, store
from lazytensor.tensor.tensor import Tensor, node_of

# A Tensor has neither a layout nor subclasses, so every `order` and `subok` gives the same one.
_HARMLESS: dict[str, list[Any]] = {
    "where": [True],
    "casting": ["same_kind"],
    "order": ["K", "A", "C", "F"],
    "subok": [True, False],
}


def delivered(
    result: Tensor, out: Any, *, where: Any = True, casting: Any = "same_kind", broadcast: bool = False
) -> Tensor:
    """What a function returns: `result`, or `out` with that written into it.

    An elementwise function's result may `broadcast` to `out`, and is written only `where` that holds.
    """
    if isinstance(out, tuple) and len(out) == 1:
        [out] = out
    if out is None:
        if where is True:
            return scalar_if_0d(result)
        return Tensor(build.apply("where", mask_of(where), node_of(result), build.constant(0, result.dtype)))
    if not isinstance(out, Tensor | np.ndarray):
        raise TypeError(f"{user_line()}: out must be an array, not a {type(out).__name__}")
    check_cast(result.dtype, out.dtype, casting)
    mask = None if where is True else mask_of(where)
    shape = broadcast_shapes(result.shape, () if mask is None else mask.shape)
    if not shapes_may_agree(broadcast_shapes(shape, out.shape) if broadcast else shape, out.shape):
        raise ValueError(
            f"{user_line()}: a result of shape {shape} does not fit an output of shape {out.shape}"
        )
    if isinstance(out, Tensor):
        value = assigned(result, out)
        store(out, value if mask is None else build.apply("where", mask, value, node_of(out)))
    else:
        np.copyto(out, _value(result), casting, True if mask is None else _value(Tensor(mask)))
    return cast(Tensor, out)


def check_keywords(name: str, keywords: dict[str, Any]) -> None:
    """Refuse the ufunc keywords that would change the values."""
    for keyword, value in keywords.items():
        if keyword not in _HARMLESS:
            raise UnsupportedError(
                f"{user_line()}: lazytensor's {name} does not support the keyword {keyword!r}"
            )
        require(name, keyword, value, *_HARMLESS[keyword])


def ufunc_result(name: str, result: Tensor, out: Any, keywords: dict[str, Any]) -> Tensor:
    """What an elementwise function returns, given `out` and the keywords other than `dtype`."""
    others = dict(keywords)
    where = others.pop("where", True)
    casting = others.pop("casting") if others.get("casting") == "unsafe" else "same_kind"
    check_keywords(name, others)
    return delivered(result, out, where=where, casting=casting, broadcast=True)


def ufunc_results(
    name: str, results: tuple[Tensor, Tensor], outs: Any, keywords: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """As `ufunc_result`, for a function that has two."""
    if not isinstance(outs, tuple) or len(outs) != 2:
        raise TypeError(f"{user_line()}: {name} has two results, so out must be a tuple of two arrays")
    first, second = (ufunc_result(name, x, out, keywords) for x, out in zip(results, outs, strict=True))
    return first, second


def write_to(target: Any, write: Callable[[Tensor], None]) -> None:
    """Write to a Tensor, or by way of one to a NumPy array."""
    if isinstance(target, Tensor):
        write(target)
    elif isinstance(target, np.ndarray):
        write(copy := tensor(target))
        target[...] = _value(copy)
    else:
        raise TypeError(f"{user_line()}: the target must be an array, not a {type(target).__name__}")


def _value(x: Tensor) -> Any:
    return lent_value(x, unknown.PLAIN_WRITE)


def mask_of(where: Any) -> Node:
    """The keyword `where`, which takes bools, or Python values that stand for them."""
    mask = tensor(where)
    if isinstance(where, Tensor | np.ndarray):
        check_cast(mask.dtype, BOOL, "safe")
    return build.cast(node_of(mask), BOOL)
