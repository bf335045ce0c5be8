"""The arrays for a plan's constants: its own, the lifted ones that it is loaded with, and packed copies."""

import math
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from lazytensor.runtime.plan import Lifted, Packed, PlanConstant

_ALIGNMENT = 64

# Programs for other sizes share these. An entry lasts as long as some plan holds its array.
_packed: weakref.WeakValueDictionary[Hashable, NDArray[Any]] = weakref.WeakValueDictionary()


def array_of(constant: PlanConstant, lifted: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if isinstance(constant, Lifted):
        return lifted[constant.position]
    if not isinstance(constant, Packed):
        return constant
    values = array_of(constant.source, lifted)
    key = (values.ctypes.data, values.dtype, *constant[1:])
    if (packed := _packed.get(key)) is None:
        strides = [stride * values.itemsize for stride in constant.strides]
        matrices = as_strided(values.reshape(-1)[constant.offset :], constant.shape, strides, writeable=False)
        packed = _packed[key] = _panels(matrices, constant)
        weakref.finalize(packed, id, values)  # while the key is in use, no other array gets its address
    return packed


def _panels(matrices: NDArray[Any], form: Packed) -> NDArray[Any]:
    (*batch, depth, columns), width = matrices.shape, form.width
    size = math.prod(form.panels) * matrices.itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    panels = memory[start : start + size].view(matrices.dtype).reshape(form.panels)
    whole = columns - columns % width
    runs = matrices[..., :whole].reshape(*batch, depth, whole // width, width)
    panels[..., : whole // width, :, :] = runs.swapaxes(-2, -3)
    panels[..., -1, :, : columns - whole] = matrices[..., whole:]
    return panels
