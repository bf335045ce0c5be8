"""Writes a random Python module: `f(x, y, m, t, n)`, its state, and `between`, which changes that state.

Every array has SIZE elements, which is too many to unroll, and every variable keeps its kind.
"""

import ast
import contextlib
import copy
import random

SIZE = 10
HEAD = """
import itertools
import math
import random
import numpy as np

class Box:
    def __init__(self, v, k, w):
        self.v = v
        self.k = k
        self.w = w
    def bump(self, by):
        self.v = 0.5 * self.v + by
        self.k += 1
        return self.v
    @property
    def size(self):
        return abs(self.v) + self.w[0]
"""
STATE = """
RATE = 0.5
COUNT = 3
FLAG = True
TABLE = np.linspace(-1.0, 1.3, 10)
config = {"v": 0.25, "k": 2, "w": np.cos(np.arange(10.0))}
model = Box(0.75, 1, np.sin(np.arange(1.0, 11.0)))
history = [0.125]
rng = np.random.default_rng(5)
dice = random.Random(6)
"""
OUTER = {
    "F": ["RATE", "config['v']", "model.v"],
    "I": ["COUNT", "config['k']", "model.k"],
    "B": ["FLAG"],
    "A": ["TABLE", "config['w']", "model.w"],
    "L": ["history"],
    "O": ["model"],
}
CHANGES = [
    "RATE = RATE * 0.5 + 0.3",
    "COUNT += 1",
    "FLAG = not FLAG",
    "TABLE[call] = 0.7",
    "TABLE = TABLE[::-1] * 0.9",
    "TABLE *= -0.8",
    "config['v'] -= 0.4",
    "config['k'] = call",
    "config['w'] = config['w'] + 0.1",
    "config['w'][2:5] = 0.3 * call",
    "config = dict(config, v=0.1 * call)",
    "model.v = 0.3 * call",
    "model.k += 2",
    "model.w = model.w * 0.7",
    "model.w[-1] += 1.0",
    "model = Box(0.2, call, model.w + 0.2)",
    "history.append(0.6)",
    "history[0] = 0.2 * call",
    "history = [0.4, 0.9]",
    "rng.random()",
    "rng = np.random.default_rng(call)",
    "dice.seed(call)",
    "model.w = TABLE",
]

# A form is (weight, text). Each {X} in it is a hole for an expression of that kind:
# F float, I int, B bool, A array, M matrix, L list, O object, K index, E slice bound, S slice of any length,
# V view, N new array, c and d constants. A hole in lower case (f, i, b, a, l) takes a variable.
FORMS = {
    "F": [
        *[(5, "({F} + {F})"), (3, "({F} - {F})"), (4, "({c} * {F})"), (3, "({F} * np.tanh({F}))")],
        *[(1, "({F} / (1 + abs({F})))"), (2, "math.sin({F})"), (1, "np.cos({F})"), (1, "(-{F})")],
        *[(1, "math.sqrt(1 + {F} ** 2)"), (1, "max({F}, {F})"), (1, "min({F}, {c})"), (1, "float({F})")],
        *[(9, "{a}[{K}]"), (1, "{A}[{K}]"), (2, "{M}[{K}, {K} % 3]"), (1, "{M}[{K}][{d} % 3]")],
        *[(2, "({F} if {B} else {F})"), (2, "({c} * {I})"), (1, "({F} * {B})"), (1, "{A}.mean()")],
        *[(3, "{S}.sum()"), (1, "({A} @ {A} / 10)"), (1, "{A}.max()"), (1, "np.sum({S} ** 2)")],
        *[(2, "{l}[-1]"), (1, "{l}[{I} % len({l})]"), (1, "sum({l})"), (0.5, "max({l})")],
        *[(0.5, "np.array({l}).mean()"), (1, "{O}.size"), (1, "{O}.bump({F})"), (0.1, "{a}[{I}]")],
        *[(0.3, "({f} or {F})"), (0.3, "({F} % 1.5)"), (0.3, "{S}[-1:].sum()")],
    ],
    "I": [
        *[
            (4, "({I} + {d})"),
            (2, "({I} - {I})"),
            (2, "({I} * {I} % 7)"),
            (2, "({I} // 2)"),
            (2, "({I} % 3)"),
        ],
        *[
            (1, "min({I}, {I})"),
            (1, "abs({I})"),
            (1, "int(3 * math.sin({F}))"),
            (1, "int({B})"),
            (1, "len({l})"),
        ],
        *[(1, "({I} if {B} else {I})"), (1, "int(np.argmax({a}))"), (1, "len({S})"), (0.5, "({I} & 5)")],
        *[(0.5, "({a} > {F}).sum()"), (0.5, "({i} or {I})"), (0.3, "round({F})"), (0.3, "(-{I})")],
    ],
    "B": [
        *[
            (8, "({F} > {F})"),
            (5, "({F} < {c})"),
            (3, "({I} < {I})"),
            (3, "({I} % 2 == 0)"),
            (2, "({I} != {d})"),
        ],
        *[(2, "({B} and {B})"), (2, "({B} or {B})"), (1, "(not {B})"), (1, "({c} < {F} <= {F})")],
        *[(1, "({a} > 1.2).any()"), (0.5, "({I} in (1, 2, 5))"), (0.5, "(0 <= {i} < {I})")],
    ],
    "A": [(3, "{N}"), (1, "{V}")],
    "N": [
        *[
            (3, "({A} + {A})"),
            (3, "({A} * np.tanh({F}))"),
            (2, "np.sin({A})"),
            (3, "{a}.copy()"),
            (2, "np.zeros(10)"),
        ],
        *[(1, "np.full(10, {F})"), (1, "np.where({A} > {F}, {A}, {c})"), (1, "np.roll({A}, {d})")],
        *[(1, "(np.cumsum({A}) / 4)"), (1, "np.ones_like({a})"), (1, "({M} @ {a}[:3])"), (1, "({A} - {F})")],
        *[(0.5, "np.arange(10.0)"), (0.5, "np.concatenate(({a}[3:], {a}[:3]))")],
    ],
    "V": [(3, "{a}"), (2, "{a}[::-1]"), (1, "{a}[:]"), (2, "{M}[:, {K} % 3]"), (0.5, "{M}.T[1]")],
    "S": [
        *[(3, "{a}[:{E}]"), (2, "{a}[{E}:]"), (2, "{a}[{E}:{E}]"), (1, "{a}[{E}::2]"), (0.5, "{a}[{E}::-1]")],
        *[(1, "{a}[{a} > {F}]"), (1, "{M}[{K}]"), (0.5, "{M}[:{E}, 1]"), (1, "{a}[2:7]")],
    ],
}
SIMPLE = [
    *[(8, "{f!w} = {F}"), (8, "{f!w} += {F}"), (1, "{f!w} *= {c}"), (3, "{i!w} = {I}"), (3, "{i!w} += {d}")],
    *[(1, "{b!w} = {B}"), (8, "{a}[{K}] = {F}"), (5, "{a}[{K}] += {F}"), (2, "{M}[{K}, {K} % 3] = {F}")],
    *[(1, "{M}[{K}] *= {c}"), (2, "{a}[{E}:{E}] = {F}"), (1, "{a}[:{E}] *= {c}"), (1, "{a}[1:] = {a}[:-1]")],
    *[(1, "{a}[:] = {A}"), (2, "{a!w} += {c} * {A}"), (2, "{a!w} = {N}"), (0.2, "{a!w} = {V}")],
    *[
        (1, "{a}[{a} > {F}] = {F}"),
        (4, "{l}.append({F})"),
        (0.5, "{l}[-1] = {F}"),
        (0.3, "{l}.extend([{F}, {F}])"),
    ],
    *[
        (1, "{O}.bump({F})"),
        (0.3, "{l}[0] += {F}"),
        (0.3, "{a}[[1, 4, {K}]] = {F}"),
        (0.3, "{M}[:, 1] = {A}"),
    ],
    *[
        (0.3, "print({I}, {B})"),
        (0.5, "{a}[{E}:][::2] += {F}"),
        (0.3, "{M}[:{E}] *= {c}"),
        (0.3, "{a}.sort()"),
    ],
    *[(0.5, "if len({l}) > 1: {f!w} += {l}.pop()"), (0.3, "{O}.w = {N}"), (0.3, "np.sin({A}, out={a})")],
    *[(0.3, "{a}.reshape(2, 5)[{I} % 2, {K} % 5] = {F}"), (0.3, "{i!w} = {i!w} = {I}")],
]
DRAWS = {
    "F": ["rng.normal()", "rng.random()", "dice.random()"],
    "I": ["int(rng.integers(5))", "dice.randint(0, 4)"],
}


class NoVariable(Exception):
    pass


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.indent, self.names = [], 0, 0
        self.variables = []  # (kind, text, whether it may be assigned). K is an int that is a valid index
        self.helpers = []  # (name, the kinds of its parameters)
        self.loops, self.depth, self.result = 0, 0, None
        self.has_state = self.chance(0.45)
        self.has_draws = self.has_state and self.chance(0.4)
        self.has_errors = self.chance(0.35)
        self.budget = self.random.choice([2, 3, 4, 5, 6, 8, 12])

    def chance(self, p):
        return self.random.random() < p

    def pick(self, forms):
        return self.random.choices([form for _, form in forms], [weight for weight, _ in forms])[0]

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def variable(self, kind, to_write=False):
        kinds = "IK" if kind == "I" else kind
        found = [text for k, text, free in self.variables if k in kinds and (free or not to_write)]
        if not found:
            raise NoVariable
        return self.random.choice(found[-3:] if self.chance(0.4) else found)

    def declare(self, kind, name, free=True):
        self.variables.append((kind, name, free))
        return name

    # Expressions

    def fill(self, form, depth=2):
        head, *holes = form.split("{")
        for hole in holes:
            kind, rest = hole.split("}", 1)
            head += self.expression(kind, depth) + rest
        return head

    def expression(self, kind, depth):
        if kind == "c":
            return self.random.choice(["0.5", "0.3", "(-0.7)", "0.9", "0.1", "(-0.25)", "1.1"])
        if kind == "d":
            return str(self.random.randint(0, 4))
        if kind[0].islower() or kind in "MO":
            return self.variable(kind[0].upper(), kind.endswith("!w"))
        if kind in "KE":
            return self.index(kind, depth)
        for _ in range(20):
            with contextlib.suppress(NoVariable):
                if kind in "FIA" and (depth <= 0 or self.chance(0.3)):
                    return self.leaf(kind)
                if kind == "B" and (depth < 0 or self.chance(0.1)):
                    return self.leaf(kind)
                if kind in "FBN" and depth > 0 and self.chance(0.04):
                    return self.comprehension(kind)
                if kind == "F" and self.helpers and self.chance(0.2):
                    name, kinds = self.random.choice(self.helpers)
                    return self.fill(f"{name}({', '.join('{' + k + '}' for k in kinds)})", depth - 1)
                return self.fill(self.pick(FORMS[kind]), depth - 1)
        return self.fill("({f} > {c})") if kind == "B" else self.variable(kind if kind in "FI" else "A")

    def leaf(self, kind):
        if kind in DRAWS and self.has_draws and self.chance(0.1):
            return self.random.choice(DRAWS[kind])
        if kind in "FI" and self.chance(0.1):
            return self.expression("c" if kind == "F" else "d", 0)
        return self.fill("{a}[{K}]", 0) if kind == "F" and self.chance(0.4) else self.variable(kind)

    def index(self, kind, depth):
        if self.chance(0.7) and any(k == "K" for k, _, _ in self.variables):
            forms = [(6, "{k}"), (2, "{k} - 1"), (1, "9 - {k}"), (1, "({k} + {d}) % 10"), (1, "{k} // 2")]
            return f"({self.fill(self.pick(forms))})"
        if depth < 0 or self.chance(0.4):
            return str(self.random.randint(-3, SIZE - 1))
        return self.fill("({I} % 10)" if kind == "K" else "{I}", depth - 1)

    def comprehension(self, kind):
        with self.scope():
            head = self.loop_head(whole=kind == "N")
            if kind == "N":
                return self.fill(f"np.array([{{F}} {head}])", 1)
            head += " if {B}" * self.chance(0.3)
            if kind == "B":
                return self.fill(f"{self.random.choice(['any', 'all'])}({{B}} {head})", 1)
            forms = [(3, f"sum(({{F}} {head}), 0.0)"), (1, f"max(({{F}} {head}), default=0.5)")]
            return self.fill(self.pick([*forms, (1, f"np.sum([{{F}} {head}])")]), 1)

    def loop_head(self, whole=False):
        """`for ... in ...`, whose variables it declares."""
        forms = [(8, "K:range(10)"), (2, "F:{a}"), (2, "KF:enumerate({a})"), (1, "FF:zip({a}, {A})")]
        forms += [(1, "K:range(9, -1, -1)"), (0.5, "K:reversed(range(10))"), (0.3, "F:reversed({a})")]
        if not whole:
            forms += [(3, "K:range(1, 10)"), (3, "K:range({I} % 11)"), (3, "K:range({k})"), (2, "K:range(3)")]
            forms += [
                (2, "K:range({k} + 1, 10)"),
                (1, "K:range({I} % 4, 10, 2)"),
                (1, "F:{S}"),
                (1, "F:list({l})[:12]"),
            ]
            forms += [(0.5, "KK:np.ndindex(4, 3)"), (0.5, "KK:itertools.product(range(3), range(4))")]
            forms += [
                (0.5, "F:({F}, {F})"),
                (0.5, "F:(2 * e for e in {a} if e > {c})"),
                (0.3, "A:({a}, {a})"),
                (0.5, "K:range({K} % 10, 0, -1)"),
            ]
        while True:
            kinds, source = self.pick(forms).split(":", 1)
            with contextlib.suppress(NoVariable):
                source = self.fill(source, 1)
                names = [self.declare(k, self.fresh({"K": "i", "F": "v", "A": "a"}[k]), False) for k in kinds]
                return f"for {', '.join(names)} in {source}"

    # Statements

    def emit(self, text, depth=2):
        self.lines.append("    " * self.indent + self.fill(text, depth))

    @contextlib.contextmanager
    def scope(self):
        variables, helpers = list(self.variables), list(self.helpers)
        try:
            yield
        finally:
            self.variables, self.helpers = variables, helpers

    @contextlib.contextmanager
    def suite(self, head):
        self.emit(head)
        self.indent, self.depth = self.indent + 1, self.depth + 1
        with self.scope():
            yield
        self.indent, self.depth = self.indent - 1, self.depth - 1

    def block(self, head):
        with self.suite(head):
            self.statements()

    def statements(self):
        for _ in range(self.random.randint(1, 3 if self.budget > 0 else 1)):
            self.statement()

    def statement(self):
        self.budget -= 1
        nests = (self.budget > 0 and self.depth < 5) * 1.0
        loops = nests * [1, 0.5, 0.1, 0][self.loops]
        choices = [(12, self.simple), (3, self.definition), (1.5, self.paired), (4 * nests, self.branch)]
        choices += [
            (9 * loops, self.for_loop),
            (2 * loops, self.while_loop),
            (0.7 + 2 * bool(self.loops), self.leave),
        ]
        choices += [(0.6 * nests, self.closure), (0.4 * loops, self.optional), (0.5 * loops, self.rows)]
        choices += [(1.5 * self.has_errors, self.fail), (2 * nests * self.has_errors, self.attempt)]
        while True:
            before = {name: copy.copy(value) for name, value in vars(self).items() if name != "random"}
            try:
                return self.pick(choices)()
            except NoVariable:
                vars(self).update(before)

    def simple(self):
        self.emit(self.pick(SIMPLE))

    def definition(self, kind=None):
        kind = kind or self.random.choice("FFFIIBAAALLOD")
        name = self.fresh({"F": "s", "I": "k"}.get(kind, kind.lower()))
        forms = {
            "F": ["{F}", "0.0", "{c}"],
            "I": ["{I}", "0"],
            "B": ["{B}", "False"],
            "A": ["{N}", "{N}", "{V}"],
        }
        forms |= {
            "L": ["[{F}]", "[{c}, {F}]"],
            "O": ["Box({F}, {I}, {A})"],
            "D": ["dict(v={F}, k={I}, w={N})"],
        }
        self.emit(f"{name} = {self.random.choice(forms[kind])}", 1)
        if kind != "D":
            self.declare(kind, name)
        for part, field in zip("FIA", "vkw", strict=True) if kind in "OD" else ():
            self.declare(part, f"{name}.{field}" if kind == "O" else f"{name}['{field}']")

    def paired(self):
        """Statements that use one expression twice."""
        a, b, s, u = (self.variable(kind, True) for kind in "AAFF")
        i, j = self.fill("{K}", 0), self.fill("{K}", 0)
        forms = [(2, f"{a}[{i}], {b}[{j}] = {b}[{j}], {a}[{i}]"), (1, f"{a}, {b} = {b}, {a}")]
        forms += [(2, f"{s}, {u} = {u}, {{F}}"), (2, f"{a}[:{i}] += {{c}} * {b}[:{i}]")]
        forms += [(1, f"{s} += {a}[{i}:] @ {b}[{i}:] / 10"), (1, f"{a}[{i}:{j}] = np.sin({b}[{i}:{j}])")]
        self.emit(self.pick(forms))

    def branch(self):
        self.block("if {B}:")
        if self.chance(0.2):
            self.block("elif {B}:")
        if self.chance(0.5):
            self.block("else:")

    def for_loop(self):
        with self.scope(), self.suite(self.loop_head() + ":"):
            self.loop_body()
        if self.chance(0.12):
            self.block("else:")

    def loop_body(self):
        self.loops += 1
        self.statements()
        self.loops -= 1

    def while_loop(self):
        count = self.fresh("w")
        self.emit(f"{count} = 0")
        test = self.random.choice([f"{count} < 9 and {{B}}", f"{count} < {{i}} % 10", "True", f"{count} < 9"])
        self.declare("K", count, False)
        with self.suite(f"while {test}:"):
            if test == "True":
                with self.suite(f"if {count} >= 9 or {{B}}:"):
                    self.emit("break")
            self.emit(f"{count} += 1")
            self.loop_body()
        if self.chance(0.12):
            self.block("else:")

    def leave(self):
        with self.suite("if {B}:"):
            if self.chance(0.3):
                self.simple()
            self.emit(
                self.pick(
                    [(1, self.result), (2 * bool(self.loops), "break"), (2 * bool(self.loops), "continue")]
                )
            )

    def fail(self):
        if self.chance(0.3):
            return self.emit("assert {B} or {B}, 'no %d' % {I}", 1)
        with self.suite("if {B} and {B}:"):
            self.emit(self.random.choice(["raise ValueError('bad %d' % {I})", "raise KeyError('gone')"]), 1)

    def attempt(self):
        with self.suite("try:"):
            self.statements()
            risks = ["{f!w} += {a}[{I} * 3]", "{a}[{I} + 6] = {F}", "{f!w} += 7 // int({I} % 3)"]
            risks += ["{f!w} += {S}[1]", "{f!w} += {S}.max()", "{f!w} += {l}[{I}]", "{l}[{I}] = {F}"]
            self.fail() if self.chance(0.4) else self.emit(
                self.random.choice([*risks, "{f!w} += math.sqrt({F})"])
            )
            if self.chance(0.5):
                self.statement()
        caught = ["ValueError", "(IndexError, ZeroDivisionError, ValueError)", "Exception", "LookupError"]
        self.block(f"except {self.random.choice(caught)}:")
        for clause in ("else:", "finally:"):
            if self.chance(0.15):
                with self.suite(clause):
                    self.simple()

    def optional(self):
        """A variable that starts as None or 0, and becomes something else."""
        name, is_array = self.fresh("best"), self.chance(0.3)
        self.emit(f"{name} = {0 if is_array else None}")
        with self.scope(), self.suite(self.loop_head(whole=is_array) + ":"):
            if is_array:
                self.emit(f"{name} = {name} * 0.5 + {{A}}")
            else:
                with self.suite(f"if {{B}} and ({name} is None or {{F}} > {name}):"):
                    self.emit(f"{name} = {{F}}")
            self.loop_body()
        if not is_array:
            with self.suite(f"if {name} is None:"):
                self.emit(f"{name} = {{F}}")
        self.declare("A" if is_array else "F", name)

    def rows(self):
        """A list that starts empty, and takes arrays or pairs."""
        name, is_array = self.fresh("rows"), self.chance(0.6)
        self.emit(f"{name} = []")
        with self.scope(), self.suite(self.loop_head() + ":"):
            self.loop_body()
            self.emit("if {B}: " * self.chance(0.4) + f"{name}.append({'{N}' if is_array else '({F}, {I})'})")
        forms = [f"np.stack({name}).mean()", f"{name}[-1][{{K}}]"] if is_array else [f"{name}[0][0]"]
        with self.suite(f"if {name}:"):
            self.emit(f"{{f!w}} += {self.random.choice([*forms, f'sum(r[0] * r[1] for r in {name})'])}")

    @contextlib.contextmanager
    def function(self, name, parameters, result):
        """`parameters` maps names to kinds."""
        saved, self.loops, self.result = (self.loops, self.result), 0, result
        with self.suite(f"def {name}({', '.join(parameters)}):"):
            outer = [text for _, text, free in self.variables if free and text.isidentifier()]
            for word, names in (
                ("global", filter(str.isupper, outer)),
                ("nonlocal", filter(str.islower, outer)),
            ):
                for each in names:
                    self.emit(f"{word} {each}")
            for parameter, kind in parameters.items():
                self.declare(kind, parameter)
            yield
        self.loops, self.result = saved

    def closure(self):
        name, kinds = self.fresh("g"), "FAI" + self.random.choice(["", "", "A", "F"])
        with self.function(name, {self.fresh("p"): kind for kind in kinds}, "return {F}"):
            self.statements()
            self.emit("return {F}")
        self.helpers.append((name, kinds))

    def module(self):
        for kind, names in OUTER.items() if self.has_state else ():
            for name in names:
                if self.chance(0.5):
                    self.declare(kind, name, kind not in "LO" and self.chance(0.7))
        if self.chance(0.3):
            self.closure()
            self.budget += 2
        with self.function("f", dict(zip("xymtn", "AAMFI", strict=True)), "return {F}, {I}, {N}"):
            if self.chance(0.8):  # an int argument would be static, so it comes as an int64
                self.emit("n = int(n)")
            for _ in range(self.random.randint(1, 3)):
                self.definition()
            self.statement()
            while self.budget > 0:
                self.statement()
            seen = {
                kind: [text for k, text, _ in self.variables if k in kinds] for kind, kinds in SEEN.items()
            }
            floats = [
                *seen["F"],
                *(f"sum({x})" for x in seen["L"]),
                *(f"{x} @ np.cos({x})" for x in seen["A"]),
            ]
            self.emit(f"return {' + '.join(floats)} + m.sum(), {' + '.join(seen['I'])}, {{A}}")
        with self.suite("def between(call):"):
            self.emit("global RATE, COUNT, FLAG, TABLE, config, model, history, rng")
            for change in self.random.sample(CHANGES, 5 * self.has_state):
                self.emit(self.random.choice(["", "if call == 2: ", "if call % 2: "]) + change)
        if self.chance(0.01):  # refused, if either is written
            self.emit("ALIASED = 'the last call passes one array as x and y'")
        return ast.unparse(ast.parse(HEAD + STATE * self.has_state + "\n".join(self.lines))) + "\n"


SEEN = {"F": "F", "I": "IKB", "A": "A", "L": "L"}


def write(seed):
    return Writer(seed).module()
