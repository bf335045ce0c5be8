"""The strides that NumPy would give a view, which decide whether a reshape of it is a view or a copy."""

from collections.abc import Sequence

from lazytensor.graph.shapes import Shape, SymbolicSize, has_run_time_size
from lazytensor.tensor.lenses import Cut, Lens, Reshaped, Stretched

# The size and stride of each axis.
Layout = list[tuple[int, int]]


def _sizes(shape: Shape) -> list[int]:
    return [2 if isinstance(size, SymbolicSize) else size for size in shape]


def _laid_out(shape: Shape, dense: bool) -> Layout:
    """C order, or else an order with such gaps that no two axes can be merged, however they are cut."""
    layout, stride = [], 1 if dense else 2
    for size in reversed(_sizes(shape)):
        layout.append((size, stride))
        stride *= size if dense else 4 * size + 1
    return layout[::-1]


def layout_of(shape: Shape, in_c_order: bool, lenses: Sequence[Lens]) -> Layout:
    """The layout of a view through `lenses` of an array of `shape`."""
    layout = _laid_out(shape, in_c_order)
    for lens in lenses:
        if isinstance(lens, Cut):
            steps = [run.step if isinstance(run.step, int) else -1 for run in lens.runs]
            strides = [0 if axis is None else layout[axis][1] * steps[axis] for axis in lens.axes]
            layout = list(zip(_sizes(lens.shape), strides, strict=True))
        elif isinstance(lens, Stretched):
            padded = [(1, 0)] * (len(lens.shape) - len(layout)) + layout
            pairs = zip(_sizes(lens.shape), padded, strict=True)
            layout = [(size, stride * (old != 1)) for size, (old, stride) in pairs]
        elif has_run_time_size(lens.shape):
            layout = _laid_out(lens.shape, isinstance(lens, Reshaped) and is_contiguous(layout))
        else:
            layout = (isinstance(lens, Reshaped) and reshaped(layout, lens.shape)) or _laid_out(
                lens.shape, False
            )
    return layout


def _merged(layout: Layout) -> Layout:
    runs: Layout = []
    for size, stride in layout:
        if size != 1:
            runs.append((runs.pop()[0] * size if runs and runs[-1][1] == size * stride else size, stride))
    return runs


def is_contiguous(layout: Layout) -> bool:
    return [stride for _, stride in _merged(layout)] in ([], [1])


def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same memory in another shape, which has elements. None if that takes a copy."""
    runs, found = _merged(layout), []
    left = stride = 1
    for size in reversed(_sizes(shape)):
        if left == 1 and size != 1:
            left, stride = runs.pop()
        if left % size:
            return None
        found.append((size, stride))
        left, stride = left // size, stride * size
    return found[::-1]
