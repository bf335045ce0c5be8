"""A loop that reduces, as the plain data that the `fold` macro renders.

It keeps separate totals in the lanes of a few vectors, so that it vectorises with no reordering left to
the compiler.
"""

from collections.abc import Sequence

from lazytensor.backends import functions
from lazytensor.backends.c_names import Context, Names, memory_type
from lazytensor.graph.size_classes import EXACT
from lazytensor.schedule.memory import CACHE_LINE
from lazytensor.schedule.statements import For, Store
from lazytensor.schedule.values import Fold, Load

TERMS_PER_LANE = 32  # added in a row before a float sum's lanes are gathered into its compensated total
LIGHT_COST = 8  # a loop that does less waits on its totals, unless it has many
LEAST_STRIPS = (
    16  # in a loop of its class's nominal length, since what is left over runs an element at a time
)
LEAST_VECTOR_BYTES = 16
_IDEMPOTENT = ("maximum", "minimum", "logical_and", "logical_or")


def fold_context(loop: For, fold_names: Sequence[str], names: Names) -> Context:
    width = names.vector_bytes // max(fold.dtype.itemsize for fold in loop.folds)
    vectors = 4 if loop.cost < LIGHT_COST and len(loop.folds) <= 2 else 2
    while vectors > 1 and width * vectors * LEAST_STRIPS > loop.range.nominal:
        vectors //= 2
    # gcc gives a loop vectors of one size, so too few lanes for its narrowest elements leave it scalar.
    accesses = [x.buffer for x in loop.body if isinstance(x, Load | Store)]
    filling = names.vector_bytes // min([x.dtype.itemsize for x in accesses], default=names.vector_bytes)
    while width * vectors < min(filling, max(loop.range.nominal // 8, LEAST_VECTOR_BYTES)):
        vectors *= 2
    in_lanes = [names.has_integer_lanes or fold.dtype.kind == "f" for fold in loop.folds]
    is_short = loop.range.nominal <= EXACT or bool(
        loop.range.tile and loop.range.tile.short and loop.range.scale == 1
    )
    if is_short or not any(in_lanes):
        width = vectors = 1
    lanes = width * vectors
    ignore_repeats = lanes > 1 and all(fold.op.name in _IDEMPOTENT for fold in loop.folds)
    halves = [width >> n for n in range(1, width.bit_length() - 2)] if ignore_repeats else []
    folds = [
        _steps(
            fold,
            name,
            names.value(fold.operands[0]),
            width,
            vectors,
            min([width, *halves]),
            is_long=not is_short and loop.range.nominal > 64,
        )
        | {"in_lanes": has_lanes}
        for fold, name, has_lanes in zip(loop.folds, fold_names, in_lanes, strict=True)
    ]
    # gcc 12 also loses terms when it gathers several signed totals into one vector, which `volatile` forbids.
    signed = [x for x, fold in zip(folds, loop.folds, strict=True) if fold.dtype.kind == "i"]
    for fold in signed if signed[1:] and not names.has_integer_lanes else ():
        fold["type"] = f"volatile {fold['type']}"
    return {
        "vector": loop.vector,
        "vectors": vectors,
        "lanes": lanes,
        "block": lanes * TERMS_PER_LANE if any(fold["compensated"] for fold in folds) else None,
        "folds": folds,
        "halves": halves,
        # A last strip that overlaps the one before it leaves nothing to run an element at a time.
        "overlaps": ignore_repeats and not any(isinstance(statement, Store) for statement in loop.body),
        "prefetches": [
            (names.place(buffer, index), ahead)
            for buffer, index in loop.prefetches
            for ahead in range(0, lanes, CACHE_LINE // buffer.dtype.itemsize)
        ],
    }


def _steps(fold: Fold, name: str, term: str, width: int, vectors: int, left: int, is_long: bool) -> Context:
    dtype, identity = fold.dtype, fold.op.identity(fold.dtype)

    def combined(*terms: str) -> str:
        """By halves."""
        if len(terms) == 1:
            return terms[0]
        halves = [f"({combined(*half)})" if len(half) > 1 else half[0] for half in (terms[::2], terms[1::2])]
        return functions.expression(fold.op.expression(dtype.kind), halves, dtype, dtype)

    gathered = combined(*[f"{name}_lanes[{lane}]" for lane in range(left)])
    compensated = is_long and fold.op.name == "add" and dtype.kind == "f"
    # Added one by one to a large total, the terms after the last strip would each round.
    tail = f"{name}_tail" if compensated else name
    return {
        "name": name,
        "type": functions.c_type(dtype),
        "lane_type": memory_type(dtype),
        "tag": functions.tag(dtype),
        "identity": functions.literal(identity, dtype),
        "compensated": compensated,
        "step": combined(f"{name}_lanes[lane]", term),
        "narrowed": combined(
            *[f"{name}_lanes[lane{f' + {n * width}' if n else ''}]" for n in range(vectors)]
        ),
        "halved": combined(f"{name}_lanes[lane]", f"{name}_lanes[lane + half]"),
        "gathered": gathered,
        "last": combined(name, f"({gathered})"),
        "tail": tail,
        "rest": combined(tail, term),
    }
