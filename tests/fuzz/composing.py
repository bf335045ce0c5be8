"""Programs over the whole public namespace, which go from tall data to small results and back."""

import contextlib
import functools
import importlib
import math
import pkgutil
import re

import numpy as np

import lazytensor as lt
from lazytensor import schedule
from lazytensor.graph.size_classes import nominal
from lazytensor.linalg.blocked import LARGEST_UNBLOCKED
from tests.fuzz import catalogue, shaken
from tests.fuzz.arrays import data
from tests.fuzz.program import CORES, MAX_ELEMENTS, NAME, Builder, Line, Program, Unfit
from tests.fuzz.reference import exactly

TALL = (4097, 70_001)
# The most that a result may be in doubt, as a share of its largest element.
DOUBT = {"float32": 2e-3, "float64": 1e-6}
# A section of the catalogue: how often it is drawn, and the ranks that `a` may have.
SECTIONS = {
    "ELEMENTWISE": (5, None),
    "REDUCING": (6, None),
    "SORTING": (3, None),
    "SCATTERING": (3, None),
    "ARRANGING": (4, None),
    "POSITIONS": (1, None),
    "EMPTY": (0.5, None),
    "FOURIER": (1, None),
    "LENGTHY": (0.5, None),
    "LOOPS": (2, None),
    "SELECTING": (1, None),
    "VECTORS": (1, (1,)),
    "MATRICES": (3, (2,)),
    "SYSTEMS": (2.5, (2,)),
    "SPECTRA": (1, (2,)),
    "IMAGES": (1.5, (3, 4, 5)),
}
HOST_STEPS = re.compile(r"fft\.i?[rh]?fft[2n]?\(|polyfit|roots")  # beside SPECTRA; they cannot be exported
CHOICE = re.compile(r"\{([^{}]*)\}")
WORD = re.compile(r"'[^']*'|(?<![\w.])[A-Za-z_]\w*\b(?!=)")
_LOCAL = {"a", "at", "f", *catalogue.DERIVED, *catalogue.SHAPED, *catalogue.NUMBERS}
_PUBLIC = {*lt.__all__, "updated", "assigned", "chained"} - {"inf", "nan"}


@functools.cache
def thresholds():
    """Every constant of the scheduler that could be a size, and every size at which its class changes."""
    found = {
        LARGEST_UNBLOCKED,
        LARGEST_UNBLOCKED // 2,
        *[n for n in range(16, 5000) if nominal(n) != nominal(n + 1)],
    }
    for module in pkgutil.iter_modules(schedule.__path__, f"{schedule.__name__}."):
        constants = vars(importlib.import_module(module.name)).items()
        found.update(value for name, value in constants if name.isupper() and type(value) is int)
    return sorted(size for size in found if 1 < size < MAX_ELEMENTS)


def templates(section):
    return getattr(catalogue, section).strip().splitlines()


class Composer(Builder):
    """Runs each line on NumPy, plain and shaken, and keeps it if it is well conditioned.

    A `smooth` program has no kink at its inputs either, so it has one derivative there.
    """

    def __init__(self, random, dtype, way="jit", *, smooth=False, largest=MAX_ELEMENTS):
        super().__init__(random, dtype, ("real",), smooth=smooth)
        self.way, self.largest, self.level = way, largest, 0
        spaces = [shaken.plain_numpy(), *shaken.shadows(1 if dtype == "float64" else 2)]
        spaces = spaces[:-1] if dtype == "float64" else spaces
        self._scopes = [{"xp": xp, "data": data, "inf": np.inf, "nan": np.nan} for xp in spaces]
        self._count = 0

    def size(self, most):
        """At most `most`, and on either side of a threshold."""
        most = max(most, 1)
        if most >= TALL[0] and self.chance(0.5):
            return self.one_of(*[size for size in (*TALL, TALL[0]) if size <= most])
        return self.one_of(*[n + d for n in (2, *thresholds()) for d in (-1, 0, 1) if n + d <= most])

    def shape(self, rank):
        sizes = [self.size(self.largest // (1 if self.chance(0.1) else 3 ** (rank - 1)))]
        for left in range(rank - 1, 0, -1):
            room = self.largest // math.prod(sizes) // (1 if self.chance(0.15) else 3**left)
            sizes.append(self.size(min(room, 9) if self.chance(0.6) else room))
        if self.chance(0.3 if rank < 3 else 0.8):
            self.random.shuffle(sizes)
        return tuple(sizes)

    def add(self, text):
        name = self._name()
        with shaken.quietly():
            if text.startswith("data("):
                given = exactly(eval(text, self._scopes[0])).value
                values = [scope["xp"].given(given) for scope in self._scopes]
            else:
                values = self._steady(text)
        for scope, value in zip(self._scopes, values, strict=True):
            scope[name] = value
        self.lines.append(Line(name, text, values[0].shape, values[0].dtype, self.level))
        return self.lines[-1]

    def _name(self):
        self._count += 1
        return f"v{self._count - 1}"

    def _steady(self, text):
        try:
            y = eval(text, self._scopes[0])
            if not 0 < np.size(y) <= 2 * MAX_ELEMENTS:
                raise Unfit(text)
            y, *others = map(np.asarray, [y, *[eval(text, scope) for scope in self._scopes[1:]]])
        except (TypeError, ValueError, IndexError, AttributeError, MemoryError) as error:
            raise Unfit(text) from error
        largest, moved = shaken.distance(y, np.zeros_like(y)), max(shaken.distance(y, x) for x in others)
        is_float = y.dtype.kind in "fc"
        if not largest < 1e8 or shaken.MARGIN * moved > is_float * DOUBT[self.dtype.name] * largest:
            raise Unfit(text)
        if is_float and not largest + ("spacing" in text) > 1e-8:
            raise Unfit(text)
        if is_float and self.smooth and shaken.distance(others[0] + others[1], 2 * y) > moved / 100:
            raise Unfit(text)
        return [y, *others]

    def real(self, x):
        """`x` as floats of the program's dtype, of moderate size."""
        if x.dtype.kind == "c":
            x = self.add(self.one_of(f"xp.abs({x})", f"xp.add(xp.real({x}), xp.imag({x}))"))
        if x.dtype != self.dtype:
            x = self.add(f"xp.astype({x}, '{self.dtype}')")
        largest = np.abs(self._scopes[0][x.name]).max()
        return self.add(f"xp.divide({x}, {largest / 3:.3g})") if largest > 30 else x

    def fitted(self, x, shape):
        """Floats of this shape that depend on `x`."""
        x, count = self.real(x), math.prod(shape)
        if x.shape == shape:
            return x
        if x.elements >= count and self.chance(0.5):
            return self.add(f"xp.ravel({x})[:{count}].reshape({shape})")
        if x.rank > 1 and x.shape[-1:] == shape[-1:]:
            part = f"xp.mean({x}, axis={tuple(range(x.rank - 1))})"
        elif x.elements <= 64 and shape:
            part = f"xp.resize({x}, {shape[-1]})"
        else:
            part = f"xp.{self.one_of('mean', 'max')}({x})"
        return self.add(f"xp.add({self.input(shape, self.dtype)}, {part})")

    def other(self, shape, a):
        earlier = [x for x in self.results if x is not a]
        if earlier and self.chance(0.5):
            return self.fitted(self.one_of(*[x for x in earlier if x.shape == shape] or earlier), shape)
        return self.input(shape, self.dtype)

    def function(self, a):
        """The name of a new function that keeps the shape and dtype of `a`."""
        outside, start = list(self.results), len(self.lines)
        self.level += 1
        try:
            self.results.append(parameter := self.add(a.name))
            self.grow(self.random.randint(1, 2), latest=1)
            last = self.add(f"xp.add(xp.sin({self.fitted(self.results[-1], a.shape)}), {parameter} / 2)")
        finally:
            self.level -= 1
            self.results = outside
        name = self._name()
        self.lines[start] = Line(name, f"def {name}({parameter}):", None, None, self.level)
        self.lines.append(Line(name, f"return {last}", None, None, self.level + 1))
        body = [line for line in self.lines[start:] if not line.is_input]
        for scope in self._scopes:
            exec("\n".join(line._replace(level=line.level - self.level - 1).source for line in body), scope)
        return name

    def draw(self, section, template, x):
        """Add the lines for a template, with `a` made from `x`."""
        ranks = SECTIONS[section][1] or ((x.rank,) if 0 < x.rank < 5 else (1, 2, 2, 3))
        is_kept = x.rank in ranks and (x.elements > 64 or self.chance(0.7))
        shape = x.shape if is_kept else self.shape(self.one_of(*ranks))
        if section in ("SYSTEMS", "SPECTRA") and shape[1] > 65:
            shape = (shape[0], self.size(65))
        if section == "LENGTHY" and math.prod(shape) > self.largest // 30:
            raise Unfit
        text = self._chosen(template.replace("#", str(len(shape) - 2)))
        # These would make a square of a long side, or a step that export refuses.
        if (section == "MATRICES" and shape[1] > 600) or (
            self.way == "exported" and "hermitian" in text and shape[1] > 24
        ):
            raise Unfit
        if re.search(r"b\.T|inner\(a, tall|attention|ijk", text) and shape[0] > 4100:
            raise Unfit
        if self.way == "exported" and HOST_STEPS.search(text):
            raise Unfit
        return self.add(_Operands(self, self.fitted(x, shape)).written(text))

    def _chosen(self, text):
        while CHOICE.search(text):
            text = CHOICE.sub(lambda match: self.one_of(*match[1].split("|")), text)
        return text

    def grow(self, count, latest=0.6):
        barred = {"SELECTING"} if self.way != "lazy" or self.level or self.smooth else set()
        barred |= {"SPECTRA", "FOURIER"} if self.way == "exported" else set()
        barred |= {"LOOPS", "LENGTHY"} if self.level > 1 else set()
        weights = [0 if name in barred else weight for name, (weight, _) in SECTIONS.items()]
        goal = len(self.results) + count
        for _ in range(10 * count):
            [section] = self.random.choices(list(SECTIONS), weights)
            x = self.results[-1] if self.chance(latest) else self.one_of(*self.results)
            with self.attempt():
                self.results.append(self.draw(section, self.one_of(*templates(section)), x))
            if len(self.results) == goal:
                return

    @contextlib.contextmanager
    def attempt(self):
        start = len(self.lines)
        try:
            yield
        except Unfit:
            for line in self.lines[start:]:
                for scope in self._scopes:
                    scope.pop(line.name, None)
            del self.lines[start:]

    def program(self, **options):
        """Its outputs are the results that nothing reads, and a few more."""
        read = {name for line in self.lines for name in NAME.findall(line.text)}
        outputs = [x.name for x in self.results[1:] if x.name not in read or self.chance(0.3)]
        options = {"way": self.way, "cores": self.one_of(*CORES), **options}
        return Program(tuple(self.lines), tuple(outputs or ["v0"]), "check_whole", options).pruned()


class _Operands(dict):
    """What the names in a template stand for, each made when it is first needed."""

    def __init__(self, b, a):
        ax = b.axis(a)
        room = b.largest // max(a.elements // a.shape[ax], a.shape[-1], a.elements // a.shape[-1] // 4, 1)
        super().__init__(a=a, ax=ax, n=a.shape[ax], r=b.random.randrange(a.shape[ax]), M=b.size(room))
        self.update(N=a.shape[0], C=a.shape[:2][-1], L=a.shape[-1], K=b.size(b.one_of(5, 9, 17)))
        work = max(x.elements for x in b.results) * 8**b.level
        self.update(
            steps=b.size(min(max(b.largest // 8 // max(work, a.elements), 2), 17 if not b.level else 3))
        )
        self.update(shape=a.shape, window=[b.one_of(1, 2, 3) for _ in a.shape[2:]])
        self.update(broadcastable=tuple(b.one_of(n, n, 1) for n in a.shape[b.random.randint(0, a.rank) :]))
        self._b = b

    def __missing__(self, name):
        b = self._b
        if name == "f":
            self[name] = b.function(self["a"])
        elif name == "at":
            self[name] = b.input((self["M"],), "int64", range(self["n"]))
        elif name in catalogue.SHAPED:
            self[name] = b.other(eval(catalogue.SHAPED[name], {}, self), self["a"])
        else:
            self[name] = b.add(self.written(b._chosen(catalogue.DERIVED[name])))
        return self[name]

    def written(self, text):
        def word(match):
            name = match[0]
            return str(self[name]) if name in _LOCAL else f"xp.{name}" if name in _PUBLIC else name

        return WORD.sub(word, text)


def _grown(random, dtype, way, count, **options):
    b = Composer(
        random, dtype, way, largest=random.choice([2000, 40_000, 400_000, 400_000, MAX_ELEMENTS]), **options
    )
    b.results.append(b.input(b.shape(b.one_of(1, 2, 2, 2, 2, 3, 4)), dtype))
    b.grow(count)
    return b


def whole(random):
    way, dtype = (
        random.choice(["jit", "jit", "placeholders", "lazy"]),
        random.choice(["float32", "float64", "float64"]),
    )
    return _grown(random, dtype, way, random.randint(2, 7)).program()


def whole_gradient(random):
    b = _grown(random, "float64", "jit", random.randint(1, 4), smooth=True)
    return b.program(derivative=b.one_of("vjp", "vjp", "jvp"))


def exported(random):
    derivative = random.choice([None, None, "vjp"])
    dtype = "float64" if derivative else random.choice(["float32", "float64"])
    b = _grown(random, dtype, "exported", random.randint(1, 3 if derivative else 5), smooth=bool(derivative))
    return b.program(derivative=derivative)


FAMILIES = {family.__name__: family for family in (whole, whole_gradient, exported)}
