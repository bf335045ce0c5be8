"""Moves that nest loops and transforms. A body is a local function, so it may close over any outer value."""

import contextlib
import math

import numpy as np

from tests.fuzz.program import NAME, Builder, Line, Unfit

REAL, WHOLE = np.dtype("float64"), np.dtype("int64")
# Either side of the sizes at which a carry leaves the registers, and a body's kernels are launched.
SHAPES = (
    *[(), (2,), (3,), (4,), (5,), (2, 3), (3, 3), (1, 2), (16,), (4, 4), (2, 2, 3)],
    *[(17,), (17,), (40,), (5, 5), (3, 20), (18, 18), (300,), (2, 5, 7)],
    *[(4096,), (4097,), (64, 64), (70, 70), (3, 4100), (130, 131), (17000,)],
)
MAX_ELEMENTS = 120_000
TRIPS = (0, 1, 2, 2, 3, 3, 4, 5, 6, 7, 10, 17)


class Nester(Builder):
    """Writes nested functions of moderate float64 arrays, and of indices that have known bounds."""

    def __init__(self, random, depth, *, is_reversed, shape=None):
        super().__init__(random, REAL, ("real",), smooth=True)
        self.shape = random.choice(SHAPES) if shape is None else shape
        self.level, self.depth = 0, depth
        self.is_reversed = is_reversed  # so every loop needs a bound
        self.repeats = 150 if math.prod(self.shape) < 1000 else 30  # how often a line may yet be run
        self.bounds = {}  # of the indices in sight
        self.plain, self.nested = PLAIN, NESTED
        self.inside = ""  # the name of the innermost function
        self.roots = {}  # for each array that this function may write to, the one that owns its memory

    def own(self, x):
        """Allow writes to `x`, unless it is a scalar."""
        if x.rank:
            self.roots[x] = x
        return x

    def write(self, text, shape=None, dtype=REAL, name=None):
        if shape is not None and math.prod(shape) > 20 * MAX_ELEMENTS:
            raise Unfit
        self.lines.append(Line(name or f"v{len(self.lines)}", text, shape, dtype, self.level))
        return self.lines[-1]

    def add(self, text):
        """A line whose shape NumPy can tell."""
        named = [self.lines[int(name[1:])] for name in NAME.findall(text)]
        found = eval(text, {"xp": np, **{x.name: np.zeros(x.shape, x.dtype) for x in named}})
        if not 0 < found.size <= MAX_ELEMENTS:
            raise Unfit
        return self.write(text, found.shape)

    def input(self, shape):
        text = f"data({tuple(shape)}, 'float64', 'real', {{!r}}, seed={self.random.randrange(1000)})"
        if self.lines and self.chance(0.1):
            return self.write(f"xp.constant({text.format('c')})", tuple(shape))
        return self.write(text.format(self.one_of("c", "c", "c", "fortran", "reversed")), tuple(shape))

    def indices(self, shape, bound):
        text = f"data({shape}, 'int64', range({bound}), 'c', seed={self.random.randrange(1000)})"
        return self.write(text, shape, WHOLE)

    def index(self, limit=math.inf):
        """A run-time index below `limit`, and its bound."""
        if self.bounds and self.chance(0.85):
            at, bound = self.one_of(*list(self.bounds.items())[-3:])
            return (at, bound) if bound <= limit else (self.write(f"{at} % {limit}", (), WHOLE), limit)
        bound = min(limit, self.random.randint(2, 6))
        return self.indices((), bound), bound

    def like(self, shape):
        fitting = [x for x in self.results if x.shape == shape]
        return self.one_of(*fitting) if fitting and self.chance(0.75) else self.input(shape)

    def trips(self, choices=TRIPS):
        return self.one_of(*[count for count in choices if count <= max(self.repeats, 2)])

    def fit(self, x, shape):
        """Something that depends on `x` and broadcasts to `shape`."""
        size = math.prod(shape)
        if x.shape in (shape, shape[1:], ()):
            return x
        if x.shape[1:] == shape:
            return self.add(f"xp.mean({x}, axis=0)")
        if x.elements >= size > 1:
            return self.add(f"xp.reshape(xp.reshape({x}, (-1,))[-{size}:], {shape})")
        return self.add(f"xp.mean(xp.sin({x}))")

    def grow(self, count):
        """Make plain moves around at most two nested ones, and return the results that nothing reads."""
        start = len(self.results)
        chosen = self.random.choices(list(self.plain), list(self.plain.values()), k=count)
        if self.level < self.depth:
            chosen += self.random.choices(
                list(self.nested), list(self.nested.values()), k=1 + self.chance(0.1)
            )
        self.random.shuffle(chosen)
        for move in chosen:
            x = self.one_of(*self.results[-self.one_of(1, 2, 4) :])
            with contextlib.suppress(Unfit):
                made = move(self, x)
                self.results += [made] if isinstance(made, Line) else made
        read = {name for line in self.lines for name in NAME.findall(line.text)}
        return [x for x in self.results[start:] if x.name not in read]

    @contextlib.contextmanager
    def function(self, count, repeats=1, *, is_reversed=False, is_leaf=False):
        """Open a function of `count` parameters, and give its name and theirs. `close` ends it."""
        outer = {**vars(self), "results": list(self.results), "bounds": dict(self.bounds)}
        name = f"v{len(self.lines)}"
        parameters = [f"{name}_{letter}" for letter in "abcd"[:count]]
        self.write(f"def {name}({', '.join(parameters)}):")
        self.level += 1
        self.inside, self.roots = name, {}
        self.depth *= not is_leaf
        self.repeats //= max(repeats, 1)
        self.is_reversed |= is_reversed
        try:
            yield name, *parameters
        finally:
            vars(self).update(outer)

    def close(self, name, text):
        self.write(f"return {text}", name=name)

    def take(self, text, shape, bound=None):
        """Bring a parameter, or a part of one, into sight."""
        x = self.write(text, shape, WHOLE if bound else REAL)
        if bound:
            self.bounds[x] = bound
        else:
            self.results.append(x)
        return x

    def answers(self, shapes, given=()):
        """Grow a body, and return values of these shapes: new, passed through, rotated, shared or outer."""
        unread, found = self.grow(self.random.randint(0, 3)), []
        turn, main = self.one_of(0, 0, 1, 2), self.random.randrange(len(shapes))
        for position, shape in enumerate(shapes):
            y = given[(position + turn) % len(given)] if given else None
            if y is None or y.shape != shape or self.chance(0.2):
                y = self.like(shape)
            if position == main or self.chance(0.4):
                parts = unread if position == main and unread else [self.one_of(*self.results[-4:])]
                total = " + ".join(self.fit(x, shape).name for x in parts)
                form = self.one_of("xp.sin({} + {})", "0.5 * {} + xp.tanh({})", "{} * xp.cos({})")
                y = parts[0] if len(parts) == 1 and parts[0].shape == shape and self.chance(0.3) else y
                y = y if y in parts and self.chance(0.7) else self.add(form.format(y, total))
                self.results.append(y)
            found.append(y)
        return found

    def company(self, x):
        """`x` and a few more values, most of them of its shape."""
        shapes = [
            self.one_of(x.shape, x.shape, x.shape, x.shape[1:], ()) for _ in range(self.one_of(0, 1, 2))
        ]
        return [x, *map(self.like, shapes)]

    def nest(self, count):
        """A format for a tree of `count` leaves, and the path to each."""
        return self.one_of(*_TREES[count])

    def leaves(self, tree, paths, shapes):
        return [self.write(f"{tree}{path}", shape) for path, shape in zip(paths, shapes, strict=True)]


_TREES = {
    1: [("{}", [""]), ("{{'a': {}}}", ["['a']"])],
    2: [("({}, {})", ["[0]", "[1]"]), ("{{'b': {}, 'a': [{}]}}", ["['b']", "['a'][0]"])],
    3: [
        ("({}, {}, {})", ["[0]", "[1]", "[2]"]),
        ("({}, {{'a': ({}, {})}})", ["[0]", "[1]['a'][0]", "[1]['a'][1]"]),
    ],
}


def arithmetic(b, x):
    y = b.like(b.one_of(x.shape, x.shape, x.shape[1:], ()))
    forms = ("{0} * xp.tanh({1})", "0.5 * ({0} - {1})", "{0} / xp.sqrt(1 + {1} * {1})", "xp.sin({0} * {1})")
    return b.add(b.one_of(*forms, "xp.where({1} > 0.1, {0}, 0.5 * {1})").format(x, y))


def view(b, x):
    axis = b.axis(x)
    cut = ":, " * axis + b.one_of("::-1", "1:", ":-1", "::2", "0", "-1")
    return b.add(b.one_of(f"xp.transpose({x})", f"xp.reshape({x}, {x.shape[::-1]})", f"{x}[{cut}]"))


def shift(b, x):
    """Reads other elements than it writes, which an update in place must notice."""
    axis = b.axis(x)
    lead = ":, " * axis
    forms = [f"xp.roll({x}, {b.one_of(1, -1, 2)}, axis={axis})", f"xp.flip({x}, axis={axis})"]
    forms += [f"xp.concat([{x}[{lead}1:], {b.like(x.shape)}[{lead}:1]], axis={axis})"]
    forms += [f"xp.cumsum({x}, axis={axis}) / {x.shape[axis]}"]
    forms += [f"xp.transpose({x})"] if x.shape == x.shape[::-1] else []
    return b.add(b.one_of("{}", f"0.5 * ({x} + {{}})").format(b.one_of(*forms)))


def stack(b, x):
    if x.rank == 1 and x.elements <= 5:
        parts = [f"{x}[{at}] * xp.cos({x}[{at - 1}])" for at in range(x.elements)]
        return b.add(f"xp.stack([{', '.join(parts)}], axis=0)")
    return b.add(f"xp.stack([{x}, {b.like(x.shape)}], axis={b.one_of(0, -1)})")


def reduce(b, x):
    mean = f"xp.mean({x}, axis={b.axes(x)}, keepdims=True)"
    return b.add(b.one_of(mean, f"{x} - 0.5 * {mean}", f"xp.sum({x} * xp.sin({x})) / {x.elements}"))


def matmul(b, x):
    if not x.rank:
        raise Unfit
    size = x.shape[-1]
    other = b.like(b.one_of((size,), (size, 3), *[(size, size)] * (3 * (size <= 300))))
    return b.add(f"xp.tanh({x} @ {other} / {size})")


def gather(b, x):
    if x.rank and b.chance(0.4):
        axis = b.axis(x)
        return b.add(f"{x}[{':, ' * axis}{b.index(x.shape[axis])[0]}]")
    at, bound = b.index()
    table = b.like((bound, *b.one_of(x.shape, x.shape[1:], ())))
    return b.add(f"{x} * xp.cos({table}[{b.one_of(at, at, f'-1 - {at}')}])")


def shuffle(b, x):
    axis = b.axis(x)
    return b.add(f"xp.take({x}, {b.indices((x.shape[axis],), x.shape[axis])}, axis={axis})")


def timed(b, x):
    return b.add(f"{x} * xp.cos(0.3 * {b.index()[0]})")


def _step(b, carry, paths, shapes, *, is_carry=True):
    given = [b.take(f"{carry}{path}", shape) for path, shape in zip(paths, shapes, strict=True)]
    return b.answers(shapes, list(map(b.own, given)) if is_carry else given)


def _carries(b, x):
    first = b.company(x)
    return first, [y.shape for y in first], *b.nest(len(first))


def scan(b, x):
    length, bound = b.trips(), b.random.randint(2, 5)
    over_x = x.rank and x.shape[0] <= min(b.repeats, 20) and b.chance(0.3)
    rows = x if over_x else b.like((length, *b.one_of(x.shape, x.shape[1:], ())))
    length = rows.shape[0]
    first, shapes, tree, paths = _carries(b, b.like(x.shape[1:]) if over_x else x)
    start, has_rows = b.index(bound)[0], over_x or b.chance(0.7)
    with b.function(2, length) as (body, carry, row):
        at = b.take(f"{carry}[1]", (), bound)
        if has_rows:
            b.take(f"{row}[0]", rows.shape[1:])
            b.take(f"{row}[1]", (), max(length, 1))
        following = _step(b, f"{carry}[0]", paths, shapes)
        y = b.one_of(*b.results[-6:], *following)
        b.close(body, f"({tree.format(*following)}, (2 * {at} + 1) % {bound}), {y}")
    steps = b.one_of(f"xp.arange({length})", b.indices((length,), max(length, 1)))
    xs = f"({rows}, {steps})" if has_rows else None
    options = "".join(f", {name}=True" for name in ("reverse", "checkpoint") if b.chance(0.35))
    found = b.write(f"xp.scan({body}, ({tree.format(*first)}, {start}), {xs}, {length}{options})")
    results = b.leaves(f"{found}[0][0]", paths, shapes)
    if length and length * y.elements <= MAX_ELEMENTS and b.chance(0.5):
        results.append(b.write(f"{found}[1]", (length, *y.shape)))
    elif b.chance(0.5):
        results.append(b.write(f"xp.sum(xp.sin({found}[1]), axis=0) / {length + 1}", y.shape))
    return _some(b, results)


def fori_loop(b, x):
    first, shapes, tree, paths = _carries(b, x)
    low, count = b.one_of(0, 0, 1, 3), b.trips()
    high = bound = low + count
    if not b.is_reversed and b.chance(0.6):
        if b.chance(0.7):
            low, (high, bound) = b.one_of(0, 0, 1), b.index(count + 2)
            bound -= 1
        else:
            low = b.index(count + 2)[0]
    with b.function(2, count) as (body, step, carry):
        b.take(step, (), max(bound, 1))
        b.close(body, tree.format(*_step(b, carry, paths, shapes)))
    return _some(
        b, b.leaves(b.write(f"xp.fori_loop({low}, {high}, {body}, {tree.format(*first)})"), paths, shapes)
    )


def while_loop(b, x):
    first, shapes, tree, paths = _carries(b, x)
    limit, bound = b.index(b.trips() + 2)
    most = max(bound - 1, 1)
    with b.function(1, most) as (body, carry):
        # Each of these is out of range in a loop, or a lane, that takes no further step.
        b.take(f"{most} - {limit}", (), most)
        step = b.take(f"{carry}[0]", (), most)
        b.close(body, f"{step} + 1, {tree.format(*_step(b, f'{carry}[1]', paths, shapes))}")
    goes_on = f"(c[0] < {limit})" + b.one_of("", "", f" & (xp.mean(c[1]{paths[0]}) > -0.3)")
    options = f", max_steps={most + b.one_of(0, 0, 3)}" if b.is_reversed or b.chance(0.3) else ""
    found = b.write(f"xp.while_loop(lambda c: {goes_on}, {body}, (0, {tree.format(*first)}){options})")
    results = b.leaves(f"{found}[1]", paths, shapes)
    return _some(b, results) + ([b.write(f"xp.multiply(0.25, {found}[0])", ())] if b.chance(0.3) else [])


def cond(b, x):
    given, shapes, tree, paths = _carries(b, x)
    at, bound = b.index()
    by_index, cut, branches = b.chance(0.65), b.random.randint(1, max(bound - 1, 1)), []
    plain = b.one_of(0, 1, 1, 1, None)
    for side in range(2):
        with b.function(1, is_leaf=side == plain) as (branch, operands):
            if by_index and not side:
                b.take(at.name, (), cut)  # out of range when the other branch is taken
                b.results.append(gather(b, x))
            b.close(branch, tree.format(*_step(b, operands, paths, shapes, is_carry=False)))
        branches.append(branch)
    holds = f"{at} < {cut}" if by_index else f"xp.mean({x}) > 0.01"
    found = b.write(f"xp.cond({holds}, {', '.join(branches)}, {tree.format(*given)})")
    return _some(b, b.leaves(found, paths, shapes))


def jit(b, x):
    given, shapes, tree, paths = _carries(b, x)
    with b.function(1) as (function, operands):
        b.close(function, tree.format(*_step(b, operands, paths, shapes, is_carry=False)))
    return _some(b, b.leaves(b.write(f"xp.jit({function})({tree.format(*given)})"), paths, shapes))


def vmap(b, x):
    fitting = [axis for axis, size in enumerate(x.shape) if size <= min(b.repeats, 20)]
    axis = b.one_of(*fitting) if fitting and b.chance(0.5) else None
    lanes = b.trips((1, 2, 3, 3, 4, 5, 17)) if axis is None else x.shape[axis]
    shape = x.shape if axis is None else x.shape[:axis] + x.shape[axis + 1 :]
    if lanes * math.prod(shape) > MAX_ELEMENTS:
        raise Unfit
    other_axis, bound = b.one_of(0, 0, -1, None), b.random.randint(2, 6)
    other = b.like({0: (lanes, *shape), -1: (*shape, lanes), None: shape}[other_axis])
    tree, paths = b.nest(count := b.one_of(1, 1, 2))
    with b.function(3, lanes) as (function, *parameters):
        given = [b.take(parameter, shape) for parameter in parameters[:2]]
        b.take(parameters[2], (), bound)
        b.close(function, tree.format(*b.answers([shape] * count, given)))
    out, at = b.one_of(0, 0, -1), b.indices((lanes,), bound)
    found = b.write(f"xp.vmap({function}, {axis, other_axis, 0}, {out})({x}, {other}, {at})")
    return b.leaves(found, paths, [(*shape, lanes) if out else (lanes, *shape)] * count)


def jvp(b, x):
    given, shapes, tree, paths = _carries(b, x)
    with b.function(len(given), 3) as (function, *parameters):
        inner = [b.take(parameter, shape) for parameter, shape in zip(parameters, shapes, strict=True)]
        b.close(function, tree.format(*b.answers(shapes, inner)))
    found = b.write(f"xp.jvp({function}, {tuple(given)}, {tuple(map(b.like, shapes))})")
    return b.leaves(f"{found}[1]", paths, shapes) + b.leaves(f"{found}[0]", paths, shapes)[: b.chance(0.4)]


def grad(b, x):
    """Dual numbers take a pass for each element, so a large gradient is seen along one direction."""
    is_whole = 3 * x.elements <= min(b.repeats, 18) and b.chance(0.7)
    is_jacobian = is_whole and b.chance(0.3)
    given = [x] if is_whole else b.company(x)
    with b.function(len(given), 3 * x.elements if is_whole else 3, is_reversed=True) as (function, *names):
        inner = [b.take(name, y.shape) for name, y in zip(names, given, strict=True)]
        [y] = b.answers([b.one_of(x.shape, x.shape[1:])], inner)
        b.close(function, y if is_jacobian else f"xp.sum({y} * {b.like(y.shape)}) / {y.elements**0.5:.3}")
    if is_jacobian:
        return b.write(f"xp.jacobian({function})({x})", y.shape + x.shape)
    if is_whole:
        return b.write(f"xp.grad({function})({x})", x.shape)
    found = b.write(f"xp.grad_along({function}, {tuple(given)}, {tuple(b.like(y.shape) for y in given)})")
    return b.leaves(found, ["[1]", "[0]"], [(), ()])[: b.one_of(1, 2)]


def _some(b, results):
    return [x for x in results if b.chance(0.75)] or results


PLAIN = {arithmetic: 3, view: 2, shift: 3, stack: 1, reduce: 2, matmul: 2, gather: 4, shuffle: 1, timed: 1}
NESTED = {scan: 4, fori_loop: 3, while_loop: 3, cond: 3, jit: 1, vmap: 4, jvp: 2, grad: 3}
