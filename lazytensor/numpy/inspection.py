"""What the array API standard lets a program ask about this library."""

from typing import Any

import numpy as np

from lazytensor.graph.dtypes import FLOAT64, INT64, SUPPORTED, DType
from lazytensor.tensor.arrays import MAX_AXES, check_device

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = "2025.12"


class NamespaceInfo:
    """The library's capabilities, devices and dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional parts of the standard are there."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

    def default_device(self) -> str:
        """Where new arrays are made."""
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        """Where arrays can be."""
        return (self.default_device(),)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes of arrays made without `dtype=`, and of positions."""
        check_device(device)
        return {
            "real floating": FLOAT64,
            "complex floating": np.dtype(np.complex128),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """The dtypes by name: all, or those of a `kind` that `isdtype` knows."""
        check_device(device)
        return {dtype.name: dtype for dtype in SUPPORTED if kind is None or np.isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """An object whose methods describe the library's capabilities, devices and dtypes."""
    return NamespaceInfo()
