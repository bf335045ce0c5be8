"""The `statistics` functions that work in exact fractions, as compensated sums of traced floats."""

from __future__ import annotations

import functools
import sys
from typing import Any

from lazytensor.capture import prelude
from lazytensor.capture.callables import rule
from lazytensor.capture.plain import Plain
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active


def _summary(name: str, traced: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    data = walk(list, data)
    (plain := Plain(keeps=True)).of((data, args, kwargs))
    if plain.has_tensors:
        return walk(traced, data, *args, *kwargs.values())
    return active().run(getattr(sys.modules["statistics"], name), data, *args, **kwargs)


for _name, _traced in (
    ("mean", prelude.mean),
    ("variance", functools.partial(prelude.variance, 1, 1)),
    ("pvariance", functools.partial(prelude.variance, 0, 1)),
    ("stdev", functools.partial(prelude.variance, 1, 0.5)),
    ("pstdev", functools.partial(prelude.variance, 0, 0.5)),
):
    rule(f"statistics.{_name}")(functools.partial(_summary, _name, _traced))
