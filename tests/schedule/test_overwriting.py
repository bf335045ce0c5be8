"""Writes in place must not disturb anything that reads the old array."""

import numpy as np
import pytest

from lazytensor import backends
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph


class Draw:
    """Random writes among versions of some arrays, old versions being read and written again."""

    def __init__(self, rng, versions, positions):
        self.rng, self.versions, self.positions = rng, [[x] for x in versions], positions
        self.shape = versions[0].shape

    def version(self, which=None):
        history = self.versions[self.rng.integers(len(self.versions)) if which is None else which]
        return history[-1 if self.rng.random() < 0.8 else self.rng.integers(len(history))]

    def cut(self, sizes):
        cuts = []
        for size, whole in zip(sizes, self.shape, strict=True):
            step = 2 if 2 * size <= whole and self.rng.random() < 0.2 else 1
            start = int(self.rng.integers(whole - (size - 1) * step))
            backwards = slice(start + (size - 1) * step, start - 1 if start else None, -step)
            cuts.append(backwards if self.rng.random() < 0.1 else slice(start, start + size * step, step))
        return cuts

    def value(self, sizes):
        a, b = (build.sliced(self.version(), self.cut(sizes)) for _ in range(2))
        if self.rng.random() < 0.3:
            b = build.reduce("maximum", b, [int(self.rng.integers(2))])
        return a if self.rng.random() < 0.3 else build.apply("subtract", a, b)

    def position(self):
        return self.positions[self.rng.integers(len(self.positions))]

    def step(self, depth):
        which, kind = self.rng.integers(len(self.versions)), self.rng.random()
        base = self.version(which)
        if kind < 0.5:
            sizes = [int(self.rng.choice([1, whole - 1, whole, whole // 2])) for whole in self.shape]
            cuts = self.cut(sizes)
            starts, steps = [cut.start for cut in cuts], [cut.step for cut in cuts]
            new = build.update(base, self.value(sizes), starts, steps)
        elif kind < 0.75:
            row = build.gather(self.version(), [self.position()])
            rows = self.position() if self.rng.random() < 0.6 else build.constant([2, 0, 2])
            new = build.scatter(base, row, [rows], combine=self.rng.choice([None, "add"]))
        elif kind < 0.85 or depth == 0:
            new = build.apply("add", base, self.value(self.shape))
        else:
            return self.loop(depth - 1)
        self.versions[which].append(new)

    def loop(self, depth):
        step = build.placeholder((), INT64)
        arrays = [build.placeholder(self.shape, FLOAT64) for _ in range(len(self.versions) + 1)]
        inner = Draw(self.rng, arrays, [step, build.apply("add", step, build.constant(1))])
        for _ in range(self.rng.integers(1, 4)):
            inner.step(depth)
        outputs = [inner.version() if self.rng.random() < 0.2 else own[-1] for own in inner.versions[:-1]]
        starts = [self.version(which) for which in range(len(self.versions))]
        body = Graph(outputs, [step, *arrays])
        loop = build.loop("scan", body, build.constant(2), starts, (), [self.version()], length=2)
        for history, result in zip(self.versions, build.results(loop), strict=True):
            history.append(result)


def check(seed):
    rng = np.random.default_rng(seed)
    shape = [(4, 3), (6, 7), (20, 33), (300, 170)][seed % 4]
    inputs = [build.placeholder(shape, FLOAT64) for _ in range(2)]
    position = build.placeholder((), INT64)
    draw = Draw(rng, inputs, [position, build.apply("negative", position)])
    for _ in range(rng.integers(2, 8)):
        draw.step(2)
    written = [which for which in range(2) if rng.random() < 0.6]
    returned = [draw.value([1, shape[1]]), draw.version(), draw.version()][: rng.integers(1, 4)]
    graph = Graph([*returned, *[draw.version(which) for which in written]], [*inputs, position])

    arrays = [rng.random(shape), np.asarray(rng.random(shape), order=rng.choice(["C", "F"])), np.array(1)]
    expected = evaluate(graph, arrays)
    finals = dict(enumerate(map(np.copy, arrays))) | dict(
        zip(written, expected[len(returned) :], strict=True)
    )
    results = backends.prepare(graph, [array.strides for array in arrays], written=written).run(*arrays)
    for result, wanted in zip(
        [*results, *arrays], [*expected[: len(returned)], *finals.values()], strict=True
    ):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("seed", range(16))
def test_random_writes(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16, 150))
def test_more_random_writes(seed):
    check(seed)
