"""Moves that write: to arguments, to carries and to local arrays, directly and through views."""

import re

import numpy as np

from tests.fuzz import nesting
from tests.fuzz.arrays import LAYOUTS, WRITABLE_LAYOUTS
from tests.fuzz.nesting import Nester
from tests.fuzz.program import NAME, Line, Unfit

MAX_ELEMENTS = 600_000


class Writer(Nester):
    """Unless it is `smooth`, it does only what is exact on whole numbers, so any dtype will do."""

    def __init__(self, random, shape, dtype, depth=0, *, smooth=False, is_reversed=False):
        super().__init__(random, depth, is_reversed=is_reversed, shape=shape)
        self.dtype, self.smooth = np.dtype(dtype), smooth
        self.plain, self.nested = WRITING, NESTED

    @np.errstate(all="ignore")
    def _tried(self, run, text):
        named = [self.lines[int(name[1:])] for name in NAME.findall(text)]
        try:
            return run(text, {"xp": np, **{x.name: np.zeros(x.shape, x.dtype) for x in named}})
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise Unfit(text) from error

    def shape_of(self, text):
        return self._tried(eval, text).shape

    def add(self, text):
        found = self._tried(eval, text)
        if found.size > MAX_ELEMENTS or (self.smooth and not found.size):
            raise Unfit
        return self.write(text, found.shape, found.dtype)

    def new(self, text):
        """A line that makes an array of its own."""
        return self.own(self.add(text))

    def view(self, x, text):
        """A line that shares the memory of `x`."""
        y = self.add(text)
        if x in self.roots and y.rank:
            self.roots[y] = self.roots[x]
        return y

    def do(self, text):
        self._tried(exec, text)
        self.lines.append(Line(self.inside, text, None, self.dtype, self.level, is_statement=True))

    def input(self, shape, dtype=None):
        layouts = WRITABLE_LAYOUTS if self.smooth or self.chance(0.8) else LAYOUTS
        layout = self.one_of("c", self.one_of(*layouts)) if shape else "c"
        dtype, fill = np.dtype(dtype or self.dtype), "real" if self.smooth else "whole"
        text = f"data({tuple(shape)}, '{dtype}', {fill!r}, {layout!r}, seed={self.random.randrange(1000)})"
        x = self.write(text, tuple(shape), dtype)
        return self.own(x) if layout in WRITABLE_LAYOUTS and not self.level else x

    def fit(self, x, shape):
        """Through a copy, since NumPy's reshape may or may not give a view."""
        return x if x.shape in (shape, shape[1:], ()) else super().fit(self.add(f"xp.tanh({x})"), shape)

    def grow(self, count):
        """Bodies are longer than others, so that their writes meet."""
        return super().grow(count + self.random.randint(0, 3) * bool(self.level))

    def target(self, x):
        """Something to write to: `x`, another array or view in sight, or a copy."""
        mine = [y for y in self.results if y in self.roots]
        if x not in mine or self.chance(0.3):
            x = self.one_of(*mine) if mine and self.chance(0.8) else snapshot(self, x)
        if x not in self.roots:
            raise Unfit
        return x

    def written(self, x):
        """What a move that wrote to `x` ends on: mostly the whole array, so that the write is seen."""
        return [self.view(self.roots[x], self.roots[x].name)] if self.chance(0.7) else []

    def value(self, shape, x):
        """Something to write into a part of `x`. It is often another part of the same memory."""
        if self.chance(0.12):
            return self.one_of("0", "1", "3")
        shape = shape if self.chance(0.8) else tuple(self.one_of(size, 1) for size in shape[1:])
        source = self.one_of(x, self.roots.get(x, x), self.one_of(*self.results))
        fits = source.rank >= len(shape) and all(map(int.__ge__, source.shape[::-1], shape[::-1]))
        if fits and source.elements and self.chance(0.75):
            y = self.view(source, f"{source}[{_window(self, source.shape, shape)}]")
        elif self.smooth or self.chance(0.85):
            y = self.like(shape)
        else:
            return self.input(shape, self.one_of("bool", "uint8", "float64" if x.dtype.kind == "f" else None))
        return arithmetic(self, y) if self.chance(0.4) else y


def _window(b, sizes, shape):
    """A basic key that cuts `shape` out of `sizes`."""
    extra = len(sizes) - len(shape)
    parts = [str(b.random.randrange(-size, size)) for size in sizes[:extra]]
    for size, length in zip(sizes[extra:], shape, strict=True):
        step = 2 if 0 < 2 * length <= size and b.chance(0.2) else 1
        room = size - step * length
        start = b.one_of(0, room, b.random.randint(0, room))
        stop = start + step * length
        backwards = f"{stop - 1}:{start - 1 if start else ''}:-{step}"
        parts.append(backwards if length and b.chance(0.15) else f"{start}:{stop}:{step}")
    return ", ".join(parts) or "..."


def _position(b, size):
    """A traced integer. It is made a scalar, since NumPy copies what a 0-d array selects."""
    return b.one_of("{} + 0", "{} + 0", "-1 - {}").format(b.index(size)[0])


def _basic_key(b, x):
    def part(size):
        if size and b.chance(0.25):
            return _position(b, size) if b.chance(0.5) else str(b.random.randrange(-size, size))
        anywhere = ":".join(map(str, sorted(b.random.randint(0, size) for _ in range(2))))
        return b.one_of(":", ":", "1:", ":-1", "1:-1", "::2", "1::3", "::-1", "-2::-2", anywhere)

    parts = [part(size) for size in x.shape[: b.random.randint(0, x.rank)]]
    if b.chance(0.1):
        parts.insert(b.random.randint(0, len(parts)), "None")
    return ", ".join(parts) or "..."


def _advanced_key(b, x):
    """Index arrays, with repeats, for one axis or two. They are 1-d, so that one repeat is the last."""
    if not x.elements:
        raise Unfit
    axes = b.axes(x)[: b.one_of(1, 1, 2)]
    count = b.one_of(1, 2, 5, x.shape[axes[0]], 2 * x.shape[axes[0]])
    parts = [b.one_of(":", ":", ":", "::-1", "1:", "0") for _ in range(axes[-1] + 1)]
    for axis in axes:
        size = x.shape[axis]
        known = [b.random.randrange(-size, size) for _ in range(min(count, 5))]
        traced = b.one_of("{}", "{}", "-1 - {}").format(b.indices((count,), b.one_of(size, min(size, 3))))
        parts[axis] = str(known) if count <= 5 and b.chance(0.3) else traced
    return ", ".join(parts)


def _part(b, x, key):
    shape = b.shape_of(f"{x}[{key}]")
    if np.prod(shape) > MAX_ELEMENTS or (b.smooth and 0 in shape):
        raise Unfit
    return shape


def _factor(b, value):
    """Something to multiply by, which leaves the product moderate or exact."""
    return value if isinstance(value, str) else f"xp.cos({value})" if b.smooth else f"({value} != 1)"


def _is_view(x):
    return not x.is_input and bool(re.match(r"v\d+(\[|$)|xp\.(transpose|flip|reshape|diagonal)", x.text))


def _assignment(b, x, key):
    place, shape = f"{x}[{key}]" if key else x.name, _part(b, x, key or "...")
    value, operator = b.value(shape, x), b.one_of(*["="] * (5 if key else 0), "+=", "+=", "-=", "*=")
    if operator == "*=":
        value = _factor(b, value)
    elif (
        operator == "=" and len(shape) == 1 and not isinstance(value, str) and value.rank and _is_view(value)
    ):
        value = f"{value}.copy()"  # on one axis, NumPy overlooks an overlap between different steps
    elif x.dtype.kind in "biu" and operator != "=" and b.chance(0.3):
        operator = b.one_of("^=", "|=", "&=")
    b.do(f"{place} {operator} {value}")
    return b.written(x)


def assign(b, x):
    x = b.target(x)
    return _assignment(b, x, _basic_key(b, x))


def augment(b, x):
    return _assignment(b, b.target(x), None)


def scatter(b, x):
    x = b.target(x)
    return _assignment(b, x, _advanced_key(b, x))


def masked(b, x):
    x = b.target(x)
    rank = b.one_of(x.rank, b.random.randint(1, x.rank))
    source = x if rank == x.rank and b.chance(0.5) else b.like(x.shape[:rank])
    b.do(f"{x}[xp.real({source}) > 0.1] = {b.value(x.shape[rank:], x)}")
    return b.written(x)


def at(b, x):
    x = b.target(x)
    key = _advanced_key(b, x)
    if ":" in key:
        key = ", ".join(_as_object(part) if ":" in part else part for part in key.split(", "))
    name = b.one_of("add", "add", "subtract", *["maximum", "minimum"] * (x.dtype.kind != "c"))
    value = b.value(_part(b, x, key), x)
    if not isinstance(value, str) and value.dtype != x.dtype:
        raise Unfit
    b.do(f"xp.{name}.at({x}, ({key},), {value})")
    return b.written(x)


def _as_object(part):
    return f"slice({', '.join(end or 'None' for end in part.split(':'))})"


def out(b, x):
    x = b.target(x)
    first, second = b.one_of(x, b.like(x.shape)), b.value(x.shape, x)
    forms = [f"add({first}, {second}", f"subtract({second}, {first}", f"negative({first}"]
    forms += [f"multiply({first}, {_factor(b, second)}", f"add({first}, {second}, where={first} != 1"]
    if b.smooth:
        forms += [f"sin({first}", f"cumsum({first} / {x.elements}, axis={b.axis(x)}"]
        if x.rank > 1 and x.shape[-1] <= 300:
            forms += [f"matmul({first}, {b.like(x.shape[-1:] * 2)} / {x.shape[-1]}"] * 2
    b.do(f"xp.{b.one_of(*forms)}, out={x})")
    return b.written(x)


def shift(b, x):
    """The source overlaps the target."""
    x = b.target(x)
    lead, reach = ":, " * b.axis(x), b.one_of(1, 1, 2, 9)
    low, high = f"{x}[{lead}:-{reach}]", f"{x}[{lead}{reach}:]"
    pairs = [(low, high), (high, low), (f"{x}[...]", f"{x}[{lead}::-1]")]
    pairs += [(f"{x}[{lead}1:-1]", f"{x}[{lead}2:] - {x}[{lead}:-2]")]
    pairs += [(f"{x}[...]", f"xp.transpose({x})")] * (x.shape == x.shape[::-1])
    place, value = b.one_of(*pairs)
    b.do(f"{place} {b.one_of('=', '=', '-=')} {value}")
    return b.written(x)


def swap(b, x):
    """Of two slabs. Without the copy, NumPy's second assignment reads what the first wrote."""
    x = b.target(x)
    axis = b.axis(x)
    if not x.elements:
        raise Unfit
    i, j = [b.one_of(_position(b, x.shape[axis]), b.random.randrange(x.shape[axis])) for _ in range(2)]
    first, second = f"{x}[{':, ' * axis}{i}]", f"{x}[{':, ' * axis}{j}]"
    b.do(f"{first}, {second} = {second}, {first}{b.one_of('', '.copy()', '.copy()')}")
    return b.written(x)


def sweep(b, x):
    """A Python loop of slice updates, each of which may read the one before."""
    x = b.target(x)
    axis = b.axis(x)
    lead, y = ":, " * axis, b.one_of(x, b.like(x.shape))
    count = min(x.shape[axis], b.one_of(3, 6, 6 if b.level else 30))
    steps = b.one_of(f"range(1, {count})", f"range({count - 1}, 0, -1)")
    here, before, other = f"{x}[{lead}k]", f"{x}[{lead}k - 1]", f"{y}[{lead}-k]"
    forms = [f"{here} += {before}", f"{before} = {here} - {other}", f"{x}[{lead}k:] -= {y}[{lead}:1]"]
    b.do(f"for k in {steps}: {b.one_of(*forms)}")
    return b.written(x)


def selected(b, x):
    """Through a mask that is known while tracing, so that the value may have a row for each True."""
    x = b.target(x)
    axis = b.axis(x)
    if not 0 < x.shape[axis] <= 8:
        raise Unfit
    return _assignment(b, x, ":, " * axis + str([b.chance(0.6) for _ in range(x.shape[axis])]))


def stretched(b, x):
    """A view that cannot be written to, but shows later writes."""
    forms = [f"xp.broadcast_to({x}, {(2, *x.shape)})", *[f"xp.diagonal({x})"] * (x.rank > 1)]
    return b.add(b.one_of(*forms))


def view(b, x):
    for _ in range(b.one_of(1, 1, 2, 3)):
        if not x.rank:
            break
        order = tuple(b.random.sample(range(x.rank), x.rank))
        cut = f"{x}[{_basic_key(b, x)}]"
        x = b.view(x, b.one_of(cut, cut, f"xp.transpose({x}, {order})", f"xp.flip({x}, {b.axes(x)})"))
    return x


def flattened(b, x):
    """A copy is in C order, so its reshapes are views."""
    b.results.append(x := snapshot(b, x))
    return b.view(x, f"xp.reshape({x}, {b.one_of((x.elements,), x.shape[::-1])})")


def parts(b, x):
    """The halves of a complex array are views too."""
    if b.dtype.kind != "c":
        raise Unfit
    x = b.target(x)
    first, second = b.random.sample([f"{x}.real", f"{x}.imag"], 2)
    forms = [f"{first}[...] = {second}[::-1]", f"{first}[1:] += {second}[:-1]", f"{x}[::-1] = xp.conj({x})"]
    b.do(b.one_of(*forms, f"{x}[...] = {first} + 1j * {second}"))
    return b.written(x)


def snapshot(b, x):
    if not x.rank:
        raise Unfit
    b.results.append(y := b.new(f"{x}.copy()"))
    return y


def arithmetic(b, x):
    if b.smooth:
        return b.own(nesting.arithmetic(b, x))
    forms = ("{0} + {1}", "{0} - {1}", "{0} * 2", "xp.where({0} != 1, {1}, {0})")
    return b.new(b.one_of(*forms).format(x, b.like(b.one_of(x.shape, x.shape, x.shape[1:]))))


def read(b, x):
    """Work that looks at many elements, and must see them as they are now."""
    axis = b.axis(x)
    if not x.elements:
        raise Unfit
    forms = [f"xp.roll({x}, 1, axis={axis})", f"{x}[{_advanced_key(b, x)}]"]
    forms += [f"xp.concat([{x}, {b.like(x.shape)}], axis={axis})", f"xp.pad({x}, 1, 'edge')"]
    if x.rank > 1 and x.shape[-1] <= 300 and x.dtype.kind != "b":
        marks = [f"xp.astype({y} != 1, '{x.dtype}')" for y in (x, b.like(x.shape[-1:] * 2))]
        forms += [f"xp.tanh({x} @ {marks[1]} / {x.shape[-1]})" if b.smooth else " @ ".join(marks)]
    if b.smooth:
        forms += [f"xp.mean({x}, axis={axis})", f"xp.cumsum({x}, axis={axis}) / {x.shape[axis]}"]
    else:
        forms += [f"xp.astype(xp.sum({x} != 1, axis={axis}, keepdims=True) % 5, '{x.dtype}')"]
    if x.dtype.kind != "c":
        forms += [f"xp.max({x}, axis={axis})", f"xp.sort({x}, axis={axis})"]
    return b.new(b.one_of(*forms))


def another(b, x):
    return b.input(x.shape)


def pause(b, x):
    """A lazy program may look at a value at any time."""
    if b.level:
        raise Unfit
    b.lines.append(Line("", f"xp.look_at({x})", None, b.dtype, is_statement=True))
    return []


def helper(b, x):
    """A jitted function that writes to its argument. It sees nothing else that could share that memory."""
    x = b.target(x)
    with b.function(1) as (function, parameter):
        b.results.clear()
        b.own(b.take(parameter, x.shape))
        b.close(function, b.add(f"xp.sin({b.answers([x.shape])[0]})"))
    return [b.own(b.write(f"xp.jit({function})({x})", x.shape)), *b.written(x)]


WRITING = {
    **{assign: 8, augment: 2, scatter: 3, masked: 2, at: 2, out: 3, shift: 3, swap: 2, parts: 3},
    **{sweep: 1, selected: 1, stretched: 1},
    **{view: 6, flattened: 1, snapshot: 2, arithmetic: 3, read: 3, another: 1, pause: 0.5},
}
NESTED = {
    **{nesting.scan: 3, nesting.fori_loop: 4, nesting.while_loop: 2, nesting.cond: 1.5},
    **{nesting.vmap: 3, helper: 1},
}
