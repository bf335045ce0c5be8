"""Which arguments a function of NumPy's, SciPy's or ours writes to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# They write to their first argument.
_WRITERS = frozenset("copyto put putmask place put_along_axis fill_diagonal at".split())  # noqa: SIM905
_WRITING_METHODS = frozenset("fill sort put partition resize setfield __setitem__".split())  # noqa: SIM905
_OUT_POSITIONS = {
    "dot": 2,
    "clip": 3,
    "cumsum": 3,
    "cumprod": 3,
    "take": 3,
    "round": 2,
    "outer": 2,
    "concatenate": 2,
}


def written(
    function: Any, owner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[int], list[str], bool]:
    """Their positions and their keywords, and whether the array whose method it is counts too."""
    name, is_method = getattr(function, "__name__", ""), isinstance(owner, np.ndarray)
    start = (
        function.nin
        if isinstance(function, np.ufunc)
        else _OUT_POSITIONS.get(name, len(args) + 1) - is_method
    )
    positions = list(range(start, len(args)))
    if (
        not is_method
        and args
        and (name in _WRITERS or (name == "nan_to_num" and kwargs.get("copy") is False))
    ):
        positions.append(0)
    keywords = ["out"]
    if name == "batch_norm" and (args[5] if len(args) > 5 else kwargs.get("training")):
        positions, keywords = [x for x in (1, 2) if x < len(args)], ["running_mean", "running_var"]

    return positions, keywords, is_method and name in _WRITING_METHODS
