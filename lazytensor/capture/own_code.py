"""A function of NumPy's or SciPy's that has no namesake here, run on Tensors to give it a derivative.

Its code may ask whether an argument is an ndarray, and go another way. So a real call must agree.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import sharing
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS, is_number
from lazytensor.errors import LazyTensorError, MissingAttributeError, UnsupportedError, refusals
from lazytensor.graph import build
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.shapes import is_static, known
from lazytensor.tensor.deferred import Template
from lazytensor.tensor.tensor import Tensor, node_of

_FAILURES = (LazyTensorError, UnsupportedError, MissingAttributeError, TypeError, ValueError, AttributeError)


def result(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if it takes no Tensors, or writes or draws."""
    count, states = len(refusals.made or ()), sharing.GeneratorStates((args, kwargs))
    with contextlib.suppress(*_FAILURES):
        with session.journal.region() as region, sharing.fresh_seeds() as seeds:
            found = session.run(function, *args, **kwargs)
        is_pure = not (region.places or seeds or states.have_changed())
        if is_pure and len(refusals.made or ()) == count and _agrees(function, (tuple(args), kwargs), found):
            return found
    states.restore()
    del (refusals.made or [])[count:]
    return NotImplemented


def _agrees(function: Any, given: Any, found: Any) -> bool:
    """On arbitrary numbers. What cannot be tried on those passes."""
    template, tensors = Template.of(given)
    if any(map(callable, tree.leaves(given))) or not all(is_static(x.shape) for x in tensors):
        return True
    numbers = np.random.default_rng(0)
    values = {
        node_of(x): np.asarray(numbers.random(known(x.shape)) + (x.dtype.kind in "biu"), x.dtype)
        for x in tensors
    }
    args, kwargs = template.filled(arrays := [values[node_of(x)].copy() for x in tensors])
    with np.errstate(all="ignore"):
        try:
            wanted = function(*args, **kwargs)
        except Exception:
            return True
        if any(not np.array_equal(x, values[node_of(y)]) for x, y in zip(arrays, tensors, strict=True)):
            return False
        data = {node: build.constant(x) for node, x in values.items()}

        def is_same(ours: Any, theirs: Any) -> bool:
            if isinstance(ours, Tensor):
                [ours] = evaluate(Graph(substituted([node_of(ours)], data)), [])
            if not (is_number(theirs) or type(theirs) is np.ndarray):
                return isinstance(ours, CONSTANTS) and bool(ours == theirs)
            return np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, 1e-3, equal_nan=True)

        is_alike = tree.structure(found) == tree.structure(wanted)
        return is_alike and all(map(is_same, tree.leaves(found), tree.leaves(wanted)))
