"""State that is read or written by a built-in function or method, and not by syntax."""

import collections
import operator
import string

import numpy as np
import pytest

X = np.array([1.0, 2.0, 3.0])


class Model:
    def __init__(self):
        self.k, self.numbers, self.table = 1.0, [1.0, 2.0, 3.0], {"k": 1.0}
        self.counts, self.ordered = collections.Counter(a=1), collections.OrderedDict(a=1.0)
        self.array = np.eye(2)
        self.flat, self.getter = self.array.flat, operator.itemgetter(0)
        self.caller = operator.methodcaller("scaled", self.numbers, by=2)

    def scaled(self, numbers, by=1):
        self.k += 1
        return self.k * numbers[0] * by

    def change(self, step):
        self.numbers[step % 3] += 1
        self.table["k"] += 1
        self.counts["b"] += 2
        self.array *= 2
        self.getter = operator.itemgetter(step % 3)
        setattr(self, f"extra{step // 3}", 1)


def votes(m, x):
    m.numbers.append(float(x[0] > 2))
    return m.numbers.count(1.0)


def total(m, x):
    m.counts["a"] += 1
    return m.counts.total()


def index_from(m, x):
    m.numbers.append(-1.0)
    return m.numbers.index(-1.0, 1)


def flat_write(m, x):
    m.flat[0] = x[0]


USES = {
    "count": lambda m, x: m.numbers.count(2.0),
    "votes": votes,
    "total": total,
    "index from": index_from,
    "most common": lambda m, x: m.counts.most_common(1)[0][1],
    "special method": lambda m, x: len(m.numbers.__iadd__([1.0])),
    "method caller": lambda m, x: operator.methodcaller("scaled", x)(m),
    "method caller of a list": lambda m, x: operator.methodcaller("append", x[0])(m.numbers),
    "outer method caller": lambda m, x: m.caller(m),
    "outer getter": lambda m, x: m.getter(x),
    "dir": lambda m, x: len(dir(m)),
    "flat": lambda m, x: m.flat[0],
    "flat write": flat_write,
    "format_map": lambda m, x: "{k}".format_map(m.table),
    "template": lambda m, x: string.Template("$k $x").substitute(m.table, x=x[0]),
}


@pytest.mark.parametrize("name", USES)
def test_it_meets_the_present_state(same_story, name):
    def scenario(jit):
        m, seen = Model(), []
        f = jit(lambda x: USES[name](m, x))
        for step in range(6):
            seen.append((f(X + step % 3), m.k, list(m.numbers), dict(m.counts), m.array.copy()))
            m.change(step)
        return seen

    same_story(scenario)
