"""The `statistics` functions that work in exact fractions, as compensated sums of traced floats."""

from __future__ import annotations

import functools
import statistics
from typing import Any

from lazytensor.capture import prelude
from lazytensor.capture.callables import rule
from lazytensor.capture.plain import Plain
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active


def _summary(own: Any, traced: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    data = walk(list, data)
    (plain := Plain(keeps=True)).of((data, args, kwargs))
    if plain.has_tensors:
        return walk(traced, data, *args, *kwargs.values())
    return active().run(own, data, *args, **kwargs)


for _own, _traced in (
    (statistics.mean, prelude.mean),
    (statistics.variance, functools.partial(prelude.variance, 1, 1)),
    (statistics.pvariance, functools.partial(prelude.variance, 0, 1)),
    (statistics.stdev, functools.partial(prelude.variance, 1, 0.5)),
    (statistics.pstdev, functools.partial(prelude.variance, 0, 0.5)),
):
    rule(_own)(functools.partial(_summary, _own, _traced))
