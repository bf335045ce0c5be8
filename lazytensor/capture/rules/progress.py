"""Progress bars. The loop keeps its own items, and the host has a bar that only counts them."""

from __future__ import annotations

import functools
import pkgutil
from typing import Any

from lazytensor.capture import host, prelude
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.rules.iterables import walk


def _bar(name: str, /, iterable: Any = None, *args: Any, **kwargs: Any) -> Any:
    if (iterable := definite(iterable)) is None:
        return NotImplemented
    if len(args) < 2 and kwargs.get("total") is None:
        kwargs["total"] = walk(prelude.length_if_any, iterable)
    bar = host.call(pkgutil.resolve_name(name), (None, *args), kwargs)
    bar.counted = iterable
    return bar


def _range_bar(name: str, /, *bounds: Any, **kwargs: Any) -> Any:
    return _bar(name, walk(range, *bounds), **kwargs)


for _module in ("tqdm.std", "tqdm.auto", "tqdm.asyncio", "tqdm.notebook"):
    rule(f"{_module}.tqdm")(functools.partial(_bar, f"{_module}.tqdm"))
    rule(f"{_module}.trange")(functools.partial(_range_bar, f"{_module}.tqdm"))
