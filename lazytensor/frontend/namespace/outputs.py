"""The keyword `out`."""

from typing import Any

from lazytensor.frontend.namespace.arguments import refuse_out
from lazytensor.frontend.tensor import Tensor


def delivered(result: Tensor, out: Any) -> Tensor:
    """What a function returns: `result`, or `out` with that written into it."""
    refuse_out("this function", out)
    return result
