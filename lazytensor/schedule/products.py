"""The stage of a matrix product, and the form in which the shared routine gets each factor.

A factor is read through strides. But one made of windows is read through two tables of offsets, so that it
is never unfolded, and a constant on the right is packed once, into the panels that the routine works on.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from lazytensor.graph.dtypes import INT64, Array, DType
from lazytensor.graph.nodes import Matmul, Node, View
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import is_static, known
from lazytensor.graph.size_classes import EXACT
from lazytensor.passes.windows import Window
from lazytensor.runtime import target
from lazytensor.runtime.plan import Packed, PlanConstant
from lazytensor.schedule.index import Division, Index, Lookup, Var, dense_strides
from lazytensor.schedule.inline import Element, Inliner, MustSplit, MustStore, Stored
from lazytensor.schedule.staging import Staging
from lazytensor.schedule.values import Apply, Buffer, Load, Value

TILE_ROWS = 6
SMALL_FACTOR_BYTES = 128 << 10  # a right factor that spans no more is read where it is
MOST_ROWS_UNPACKED = 8  # so few rows do not repay packing, nor a second copy of the weights


def panel_columns(dtype: DType) -> int:
    """The width of a tile that keeps in registers its sums, one row of B and one element of A."""
    machine = target.host()
    return max(1, (machine.vector_registers - 1) // (TILE_ROWS + 1)) * machine.vector_bytes // dtype.itemsize


def add_product(
    node: Matmul, place: Stored, staging: Staging, constants: Mapping[Buffer, PlanConstant]
) -> None:
    """`constants` has the contents of the buffers that never change."""
    shape = known((*node.shape, node.operands[0].shape[-1]))
    packs = shape[-3] > MOST_ROWS_UNPACKED and min(shape[-2:]) > EXACT and is_static(shape)
    packed: set[Buffer] = set()

    def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
        *batch, row, column, step = at
        a = _factor(node.operands[0], (*batch, row, step), inliner, staging)
        b = _factor(node.operands[1], (*batch, step, column), inliner, staging)
        if packs and b.buffer in constants and b.index.is_affine:
            b = _in_panels(b, constants[b.buffer], (*batch, step, column), staging)
            packed.add(b.buffer)
        return at[:-1], Apply(OPS["absorb" if node.absorbing else "multiply"], node.dtype, a, b)

    last = len(shape) - 1
    whole = (last - 2, last - 1, last)
    staging.add(node, place, shape, body, whole=whole, reduced=[last], combine=OPS["add"], product=True)
    staging.stages[-1].panel = panel_columns(node.dtype) if packed else 0


def _factor(operand: Node, element: Element, inliner: Inliner, staging: Staging) -> Load:
    try:
        factor = inliner.read_broadcast(operand, element)
    except MustSplit:
        raise MustStore(operand) from None
    if isinstance(factor, Load) and factor.index.is_affine:
        return factor
    if isinstance(factor, Load) and _is_windows(operand) and not operand.lengths:
        rest = factor.index
        lookups = []
        for along in element[-2:]:
            [var] = [atom for atom in along.terms if isinstance(atom, Var)]
            own = Index({atom: c for atom, c in rest.terms.items() if _variables(Index.of(atom)) == {var}})
            rest -= own
            lookups.append((var, _values(own, np.arange(var.high + 1))))
        if rest.is_affine:
            for var, offsets in lookups:
                table = Load(staging.constant(operand, offsets), Index.of(var))
                rest += Index.of(Lookup(table, int(offsets.min()), int(offsets.max())))
            return Load(factor.buffer, rest)
    raise MustStore(operand)


def _is_windows(node: Node) -> bool:
    while isinstance(node, View) and not isinstance(node, Window):
        node = node.operands[0]
    return isinstance(node, Window)


def _variables(index: Index) -> set[Var | Lookup]:
    return {atom for atom in index.atoms() if not isinstance(atom, Division)}


def _values(index: Index, positions: Array) -> Array:
    """An index of one variable, at each of these values of that."""
    total = np.full(positions.shape, index.constant, INT64)
    for atom, coefficient in index.terms.items():
        values = positions
        if isinstance(atom, Division):
            values = np.divmod(_values(atom.dividend, positions), atom.divisor)[atom.remainder]
        total += coefficient * values
    return total


def _in_panels(factor: Load, values: PlanConstant, element: Element, staging: Staging) -> Load:
    """The factor in a packed copy. The index is right for the first column of each panel."""
    axes = [atom for index in element for atom in index.terms if isinstance(atom, Var)]
    *batch, step, column = axes
    batch = [var for var in batch if factor.index.coefficient(var)]
    shape = tuple(var.high + 1 for var in (*batch, step, column))
    strides = tuple(factor.index.coefficient(var) for var in (*batch, step, column))
    packed = Packed(values, factor.index.constant, shape, strides, panel_columns(factor.dtype))
    steps = (*dense_strides(packed.panels)[: len(batch)], packed.width, shape[-2])
    buffer = Buffer(factor.buffer.node, math.prod(packed.panels), factor.dtype)
    staging.constants[buffer] = packed
    return Load(buffer, Index(dict(zip((*batch, step, column), steps, strict=True))))
