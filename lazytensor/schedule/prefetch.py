"""While one pass over a tile computes, it can fetch the memory that the other passes will wait for."""

from collections.abc import Collection, Sequence

from lazytensor.schedule.index import Index
from lazytensor.schedule.statements import For, Statement, accesses
from lazytensor.schedule.values import Apply, Buffer

MAX_STREAMS = 4


def add_prefetches(body: Sequence[Statement], scratch: Collection[Buffer]) -> None:
    """Have the costliest fold over a row fetch the next tile for earlier passes, and this one for later ones."""
    passes = [
        (outer, inner)
        for outer in body
        if isinstance(outer, For) and outer.range.tile and outer.range.tile.looped
        for inner in outer.body
        if isinstance(inner, For) and inner.vector and inner.range.nominal > 64
    ]
    folding = [position for position, (_, inner) in enumerate(passes) if inner.folds]
    if not folding:
        return
    busiest = max(folding, key=lambda position: passes[position][1].cost)
    rows, chosen = passes[busiest]
    wanted: dict[Buffer, Index] = {}
    for position, (outer, inner) in enumerate(passes):
        for buffer, index, _ in accesses(inner.body) if (outer.var, inner.var) == (rows.var, chosen.var) else ():
            stride = index.coefficient(rows.var)
            if buffer not in scratch and index.is_affine and stride and index.coefficient(inner.var) == 1:
                ahead = stride * outer.range.tile.size if position <= busiest and outer.range.tile else 0
                wanted.setdefault(buffer, index + ahead)
    if busiest > 0:  # the first pass streams well enough by itself
        chosen.prefetches = list(wanted.items())[:MAX_STREAMS]
