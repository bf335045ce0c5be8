"""Convolutions, as matrix products of the weights with the input's windows."""

import math
from typing import Any

from lazytensor import numpy as xp
from lazytensor.nn.arguments import check, per_axis, shaped
from lazytensor.nn.layers import pad
from lazytensor.nn.windows import check_spatial, of_rank, padded, spans, windows
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"]


def conv(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """The cross-correlation of ([batch,] channels, {axes}) with a weight, plus `bias`.

    The weight's shape is (out_channels, channels / groups) and then the kernel's. `stride`, `padding`
    and `dilation` are one integer, or one for each axis. `padding` may also be "valid" or "same".
    """
    x, weight = tensor(input), tensor(weight)
    _check_shapes(rank, x, weight, groups)
    stride, dilation = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    outputs, inputs, *kernel = map(int, weight.shape)
    batch, depth = x.shape[: -rank - 1], inputs * math.prod(kernel)
    source = padded(x, _widths(padding, spans(kernel, dilation), stride))
    if max(kernel) == 1:
        patches = source[(..., *[slice(None, None, step) for step in stride])]
    else:  # (..., channels, *kernel, *positions)
        patches = windows(source, kernel, stride, dilation)
        patches = xp.moveaxis(patches, range(-2 * rank, -rank), range(-rank, 0))
    positions = patches.shape[-rank:]
    split = (groups,) if groups > 1 else ()
    columns = patches.reshape(*batch, *split, depth, math.prod(map(int, positions)))
    y: Tensor = (weight.reshape(*split, outputs // groups, depth) @ columns).reshape(
        *batch, outputs, *positions
    )
    return y if bias is None else y + shaped(bias, (outputs,), "bias", x).reshape(outputs, *[1] * rank)


def conv_transpose(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The transpose of a convolution by a weight of shape (channels, out_channels / groups, {axes}).

    `output_padding` lengthens the end of each axis, since a stride maps several sizes to one.
    """
    # A convolution by the reversed weight, of the input with zeros between its elements.
    x, weight = tensor(input), tensor(weight)
    check_spatial(x, rank, "conv_transpose")
    check(
        weight.ndim == rank + 2
        and len(weight) == x.shape[-rank - 1]
        and groups > 0
        and len(weight) % groups == 0,
        f"conv_transpose{rank}d needs a weight of shape (channels, out_channels / groups{', size' * rank}), "
        f"but with groups={groups} the input has shape {x.shape} and the weight {weight.shape}",
    )
    channels, outputs, *kernel = map(int, weight.shape)
    steps, gaps = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    cuts, extras = per_axis(padding, rank, "padding", 0), per_axis(output_padding, rank, "output_padding", 0)
    widths: list[int] = []
    for axis, span in enumerate(spans(kernel, gaps), -rank):
        check(extras[axis] < max(steps[axis], gaps[axis]), "output_padding must be below stride or dilation")
        x = xp.pad(xp.expand_dims(x, axis), {axis: (0, steps[axis] - 1)})
        x = x.reshape(
            *x.shape[: axis - 1], int(x.shape[axis - 1]) * steps[axis], *x.shape[x.ndim + axis + 1 :]
        )
        widths[:0] = [span - 1 - cuts[axis], span - cuts[axis] - steps[axis] + extras[axis]]
    weight = weight.reshape(groups, channels // groups, outputs, *kernel).swapaxes(1, 2)
    weight = xp.flip(weight.reshape(groups * outputs, channels // groups, *kernel), tuple(range(-rank, 0)))
    return conv(rank, pad(x, widths), weight, bias, 1, 0, gaps, groups)


conv1d, conv2d, conv3d = of_rank(1, conv), of_rank(2, conv), of_rank(3, conv)
conv_transpose1d, conv_transpose2d = of_rank(1, conv_transpose), of_rank(2, conv_transpose)


def _check_shapes(rank: int, x: Tensor, weight: Tensor, groups: int) -> None:
    check_spatial(x, rank, "conv")
    check(groups > 0, f"groups must be positive, not {groups}")
    channels = x.shape[-rank - 1]
    check(
        weight.ndim == rank + 2 and int(weight.shape[1]) * groups == channels and 0 not in weight.shape[2:],
        f"an input of shape {x.shape} has {channels} channels, so with groups={groups} conv{rank}d needs a "
        f"weight of shape (out_channels, {int(channels) / groups:g}{', size' * rank}), not {weight.shape}",
    )
    check(
        len(weight) % groups == 0,
        f"the {len(weight)} output channels of the weight do not split into {groups} equal groups",
    )


def _widths(padding: Any, reach: list[int], stride: tuple[int, ...]) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [(width, width) for width in per_axis(padding, len(reach), "padding", least=0)]
    check(padding in ("valid", "same"), f"padding must be integers, 'valid' or 'same', not {padding!r}")
    if padding == "valid":
        return [(0, 0)] * len(reach)
    check(max(stride) == 1, f"padding='same' needs a stride of 1, not {stride}. Give the padding as integers")
    return [((span - 1) // 2, span // 2) for span in reach]
