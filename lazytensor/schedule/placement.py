"""Arrays that never leave a kernel live in a task's scratch memory, one tile of them at a time."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from lazytensor.schedule.index import Index, Var, dense_strides
from lazytensor.schedule.stages import Stage
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Buffer

Box = tuple[Var, ...]


class Placement:
    def __init__(
        self, stages: Sequence[Stage], tiles: Sequence[TiledAxis], private: Collection[Buffer]
    ) -> None:
        self.tiles = tiles
        self.scratch: set[Buffer] = set()
        self.local: dict[Buffer, tuple[Buffer, Stage]] = {}
        for stage in stages:
            if stage.target in private and not self.cut_reductions(stage):
                size = stage.target.size
                for axis, tile in self.tiles_of(stage).items():
                    size = size // stage.extents[axis] * tile.size
                self.local[stage.target] = (self._new(stage, size), stage)

    def tiles_of(self, stage: Stage) -> dict[int, TiledAxis]:
        return {tile.own[stage]: tile for tile in self.tiles if stage in tile.own}

    def cut_reductions(self, stage: Stage) -> list[TiledAxis]:
        """The reduced axes of which a task sees only a share."""
        return [tile for axis, tile in self.tiles_of(stage).items() if axis in stage.reduced]

    def place(self, buffer: Buffer, index: Index, stage: Stage, box: Box) -> tuple[Buffer, Index]:
        """Where an access by `stage` really goes."""
        if buffer not in self.local:
            return buffer, index
        local, producer = self.local[buffer]
        cuts = [(producer.target_strides[tile.own[producer]], tile) for tile in self.tiles]
        cuts.sort(key=lambda cut: -cut[0])
        rest = index - Index({box[tile.own[stage]]: stride for stride, tile in cuts})
        within = Index({})
        for position, (stride, tile) in enumerate(cuts):
            rest = (rest // (stride * tile.extent) * (stride * tile.size) + rest % stride).recombined()
            for _, inner in cuts[position + 1 :]:
                stride = stride // inner.extent * inner.size
            within += Index({box[tile.own[stage]]: stride, tile.start: -stride})
        return local, rest + within

    def totals(self, stage: Stage) -> Buffer:
        """Room for a running total of each of the stage's results in a tile."""
        return self._new(stage, math.prod(self._kept_sizes(stage)))

    def total_index(self, stage: Stage, box: Box) -> Index:
        tiles = self.tiles_of(stage)
        offsets = [Index.of(box[a]) - Index.of(tiles[a].start if a in tiles else 0) for a in stage.kept]
        return Index.dot(offsets, dense_strides(self._kept_sizes(stage)))

    def _kept_sizes(self, stage: Stage) -> list[int]:
        tiles = self.tiles_of(stage)
        return [tiles[axis].size if axis in tiles else stage.extents[axis] for axis in stage.kept]

    def _new(self, stage: Stage, size: int) -> Buffer:
        buffer = Buffer(stage.target.node, size, stage.target.dtype)
        self.scratch.add(buffer)
        return buffer
