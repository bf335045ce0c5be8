"""Attention. The scheduler fuses it into one kernel, which holds only a tile of the scores at a time."""

import math
from typing import Any

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.nn.arguments import broadcasting, check, floats, like
from lazytensor.nn.layers import dropout
from lazytensor.random.generator import Generator
from lazytensor.tensor.tensor import Tensor

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
    *,
    rng: Generator | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, for shapes (..., L, E), (..., S, E) and (..., S, V).

    A bool `attn_mask` is true where a query may see a key, and a float one is added to the scores. With
    `is_causal`, query `i` sees only the keys up to `i`. A query that sees no key gives zeros. `scale`
    is `1 / sqrt(E)` by default. With `enable_gqa`, neighbouring heads of the query share a head of keys
    and values. Dropout draws from `rng`.
    """
    q, k, v = floats(query), floats(key), floats(value)
    check(
        min(q.ndim, k.ndim, v.ndim) >= 2 + enable_gqa
        and q.shape[-1] == k.shape[-1]
        and k.shape[-2] == v.shape[-2],
        "attention needs a query, key and value of shapes (..., heads, L, E), (..., heads, S, E) and "
        f"(..., heads, S, V), but they have shapes {q.shape}, {k.shape} and {v.shape}",
    )
    q = q.astype(xp.result_type(q, k, v), copy=False)  # a float64 result is not rounded to float32 on the way
    if enable_gqa:
        k, v = _shared_heads(k, q), _shared_heads(v, q)
    scores = (q * (1 / math.sqrt(int(q.shape[-1]) or 1) if scale is None else like(scale, q))) @ k.mT
    if attn_mask is not None:
        mask = broadcasting(attn_mask, scores.shape, "attn_mask")
        message = f"attn_mask must hold bools or floats, not {mask.dtype}. For ones and zeros, pass mask != 0"
        check(mask.dtype.kind in "bf", message, TypeError)
        scores = scores + (like(mask, scores) if mask.dtype.kind == "f" else _barrier(mask, scores))
    if is_causal:
        queries, keys = (xp.arange(x.shape[-2], dtype=xp.int32) for x in (q, k))
        scores = xp.where(queries[:, None] >= keys, scores, -math.inf)
    # A softmax whose division waits for the smaller product, and which gives zeros where no key is seen.
    most = stop_gradient(scores.max(-1, keepdims=True, initial=xp.finfo(scores.dtype).min))
    terms = xp.exp(scores - most)
    total = terms.sum(-1, keepdims=True)
    return (dropout(terms, dropout_p, rng=rng) @ v) * (1 / xp.where(total == 0, 1, total))


def _barrier(mask: Tensor, scores: Tensor) -> Tensor:
    return xp.where(mask, 0, xp.full((), -math.inf, scores.dtype))


def _shared_heads(x: Tensor, query: Tensor) -> Tensor:
    times, rest = divmod(int(query.shape[-3]), int(x.shape[-3]))
    check(rest == 0, f"the {x.shape[-3]} heads of keys or values must divide the query's {query.shape[-3]}")
    return xp.repeat(x, times, axis=-3)
