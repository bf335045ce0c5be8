"""Fetching memory early, where the processor would not see what is coming."""

from collections.abc import Collection, Iterator, Sequence

from lazytensor.schedule.index import Index
from lazytensor.schedule.statements import For, Statement, accesses
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Buffer

MAX_STREAMS = 4
ROWS_AHEAD = 4


def add_prefetches(
    body: Sequence[Statement], scratch: Collection[Buffer], tiles: Sequence[TiledAxis]
) -> None:
    passes = [
        (rows, inner)
        for rows in body
        if isinstance(rows, For) and rows.range.tile
        for inner in rows.body
        if isinstance(inner, For) and inner.vector and inner.range.nominal > 64
    ]
    for rows, inner in passes:
        if inner.range.tile:  # a tile's rows are too short to be taken for streams
            ahead = {
                buffer: index + stride * ROWS_AHEAD
                for buffer, index, stride in _streams(rows, inner, scratch)
            }
            inner.prefetches = list(ahead.items())[:MAX_STREAMS]
    if looped := next((tile for tile in tiles if tile.looped), None):
        _overlap_passes([(rows, inner) for rows, inner in passes if not inner.range.tile], scratch, looped)


def _overlap_passes(
    passes: Sequence[tuple[For, For]], scratch: Collection[Buffer], looped: TiledAxis
) -> None:
    """The costliest fold fetches the task's next tile for earlier passes, and this one for later passes."""
    folding = [position for position, (_, inner) in enumerate(passes) if inner.folds]
    busiest = max(folding, key=lambda position: passes[position][1].cost, default=0)
    if busiest == 0:  # a first pass streams well enough by itself
        return
    chosen_rows, chosen = passes[busiest]
    wanted: dict[Buffer, Index] = {}
    for position, (rows, inner) in enumerate(passes):
        if (rows.var, inner.var) == (chosen_rows.var, chosen.var):
            for buffer, index, stride in _streams(rows, inner, scratch):
                step = stride if rows.range.tile is looped else index.coefficient(looped.start)
                wanted.setdefault(buffer, index + step * looped.size * (position <= busiest))
    chosen.prefetches = list(wanted.items())[:MAX_STREAMS]


def _streams(rows: For, inner: For, scratch: Collection[Buffer]) -> Iterator[tuple[Buffer, Index, int]]:
    """The accesses that run along rows in memory, each with the distance between its rows."""
    for buffer, index, _ in accesses(inner.body):
        stride = index.coefficient(rows.var)
        if buffer not in scratch and index.is_affine and stride and index.coefficient(inner.var) == 1:
            yield buffer, index, stride
