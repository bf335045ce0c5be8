"""Keys, members and factories: their order, their attributes, and those that a call makes."""

import collections
import copy
import dataclasses
import heapq
import random
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt


@dataclasses.dataclass(frozen=True)
class Asset:
    name: str
    price: float = dataclasses.field(compare=False)


class Node:
    def __init__(self, value):
        self.value = value


def test_an_ordered_dict_keeps_its_own_order(agrees):
    def rotate(x):
        table, total = collections.OrderedDict(a=1.0, b=2.0, c=4.0), 0.0
        for _ in range(11):
            table.move_to_end(next(iter(table)))
            total = total * x + next(iter(table.values()))
        return total

    agrees(rotate, (0.5,))


def test_each_call_makes_its_own_keys_and_factories(same_story):
    def story(jit):
        seen, state = {}, SimpleNamespace()

        @jit
        def note(x):
            seen[Node(x * 2)] = 1.0
            state.table = collections.defaultdict(lambda: x * 3)

        pure = jit(lambda x: ({Node(x * 2): 1.0}, collections.defaultdict(lambda: x * 3)))
        found = [(note(x), state.table["new"], pure(x)) for x in (1.0, 2.0)]
        rows = [(stored, [key.value for key in a], b["new"]) for _, stored, (a, b) in found]
        return rows, [key.value for key in seen]

    same_story(story)


@pytest.mark.parametrize("transform", [lt.jit, lt.grad])
def test_an_equal_key_may_have_other_attributes(transform):
    spread = transform(lambda x, pairs: x * sum(a.price - b.price for a, b in pairs))
    assert [spread(1.0, {(Asset("a", p), Asset("b", 0.0)): 1.0}) for p in (1.0, 2.0)] == [1, 2]


def test_equal_sets_may_differ_in_order_and_type(same_story):
    def story(jit):
        listed = jit(lambda members, x: x * np.array(list(members)))
        return [listed(members, np.int64(1)) for members in ({0, 8}, {8, 0}, {8.0, 0.0})]

    same_story(story)


def test_a_factory_is_read_at_each_call():
    state = SimpleNamespace()
    scaled = lt.jit(lambda x: x * state.table.default_factory())
    for k in (1, 2):
        state.table = collections.defaultdict(lambda k=k: k)
        assert scaled(1.0) == k


def test_a_comprehension_runs_over_the_set_that_a_branch_chose(agrees):
    def shifted(x):
        members = {1, 2} if x > 0 else {5}
        return x * max({k + 1 for k in members})

    agrees(shifted, (1.0,), (-1.0,))


def test_sorting_refuses_nan():
    least = lt.jit(lambda x: sorted(x)[0])
    assert least(np.array([2.0, 3.0, 1.0])) == 1
    with pytest.raises(ValueError, match="a key is NaN"):
        least(np.array([np.nan, 3.0, 1.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: {key: v for key, v in zip("abc", x, strict=True) if v > 1.5},
        lambda x: list({key: x[len(key)] for key in ({"a": 1, "b": 2} if x[0] > 1.5 else {"b": 2, "a": 1})}),
        lambda x: sorted(zip("cab", x, strict=True)),
        lambda x: sorted(zip("aba", x, strict=True)),
        lambda x: sorted(zip(x, "cab", strict=True), reverse=True),
        lambda x: collections.Counter(dict(zip("abc", x, strict=True))).most_common(2),
        lambda x: collections.Counter(a=x[0], b=x[1]).total(),
        lambda x: (heapq.nlargest(2, x), heapq.nsmallest(2, range(3), key=lambda at: x[at])),
    ],
)
def test_data_chooses_and_orders_pairs(function, agrees):
    agrees(function, (np.array([1.0, 2.0, 3.0]),), (np.array([3.0, 1.0, 1.0]),))


def test_a_filter_decides_the_place_of_a_repeated_key():
    f = lt.jit(lambda x: {key: v for key, v in zip("aba", x, strict=True) if v > 0})
    assert list(f(np.array([1, 2, 3])).items()) == [("a", 3), ("b", 2)]
    assert list(f(np.array([0, 2, 3])).items()) == [("b", 2), ("a", 3)]


def test_wrappers_of_dicts_and_lists_are_followed(same_story):
    def story(jit):
        table, items, names = collections.UserDict(a=1.0), collections.UserList([1.0]), list("abcde")
        chain = collections.ChainMap({}, table)
        random.seed(0)

        @jit
        def step(x):
            table["a"] += x
            chain["b"] = chain["a"] * 2
            items.append(x)
            random.shuffle(names)
            return np.sum(items) + sum(chain.values())

        return [step(x) for x in (1.0, 2.0, 3.0)], dict(chain), items.data, names

    same_story(story)


def test_named_tuples_and_deques_are_printed(capsys):
    pair = collections.namedtuple("Pair", "a b")
    lt.jit(lambda x: print(pair(x, 2), collections.deque([x], 3)))(1.5)
    assert capsys.readouterr().out == "Pair(a=1.5, b=2) deque([1.5], maxlen=3)\n"


def test_ordered_dataclasses_make_a_heap(agrees):
    event = dataclasses.make_dataclass("Event", ["time", "kind"], order=True)

    def earliest(x):
        events = []
        for kind in range(12):
            heapq.heappush(events, event(x[kind], kind))
        return heapq.heappop(events).kind, heapq.heappop(events).kind

    agrees(earliest, (np.sin(np.arange(12.0)),))


def _counts(labels, counts):
    for label in labels:
        for number, name in enumerate("abcd"):
            if label == number:
                counts[name] = counts.get(name, 0) + 1
    return counts


LABELS = [(np.resize(order, 12),) for order in ([3, 1, 2, 0], [2, 2, 0, 3, 1], [1, 0], [0, 3, 2], [9])]


@pytest.mark.parametrize(
    "function",
    [
        lambda labels: _counts(labels, {}),
        lambda labels: _counts(labels, {"c": 5}),
        lambda labels: _counts(labels, collections.Counter()),
        lambda labels: _counts(labels, {}) | {"z": 0},
        lambda labels: {**_counts(labels, {}), "z": 0, "b": -1},
        lambda labels: {"c": -1, **_counts(labels, {})},
        lambda labels: copy.deepcopy(_counts(labels, {})),
        lambda labels: {name: count / 12 for name, count in _counts(labels % 3, {}).items()},
        lambda labels: dict(_counts(labels, collections.defaultdict(int))),
        lambda labels: [_counts(row, {}) for row in labels.reshape(1, -1).repeat(10, 0)][7],
        lambda labels: _counts(labels, {}) if labels[0] > 1 else _counts(labels[::-1], {}),
    ],
)
def test_the_keys_that_a_loop_adds_come_in_their_order(function):
    compiled = lt.jit(function)
    for args in LABELS:
        assert list(compiled(*args).items()) == list(function(*args).items())


def test_the_function_itself_sees_that_order(agrees):
    def weighted(labels):
        return sum(k * ord(name) * count for k, (name, count) in enumerate(_counts(labels, {}).items()))

    agrees(weighted, *LABELS)


def test_an_outer_dict_gets_its_keys_in_their_order(same_story):
    def scenario(jit):
        last, seen = {}, []

        @jit
        def note(x):
            last["calls"] = 1
            for value in x:
                if value > 0:
                    last["gain"] = value
                else:
                    last["loss"] = value
            last["end"] = x[-1]

        for sign in (-1, 1, -1):
            note(sign * np.cos(np.arange(12.0)))
            seen.append(list(last.items()))
            last.clear()
        return seen

    same_story(scenario)


def test_two_sides_add_the_same_keys_in_their_own_orders(agrees):
    def ranked(x):
        found = {}
        if x[0] > x[1]:
            found["first"], found["second"] = x
        else:
            found["second"], found["first"] = x[::-1]
        return np.array(list(found.values()))

    agrees(ranked, (np.array([1.0, 2.0]),), (np.array([2.0, 1.0]),))


def test_keys_that_arrive_together_need_no_sorting(capsys):
    def search(labels):
        best = {}
        for label in labels:
            if label > 2:
                best["a"], best["b"], best["c"], best["d"], best["e"] = label, 1, 2, 3, 4
        best["f"] = 5
        print(sum(best.values()))

    for function in (search, lt.jit(search)):
        for args in LABELS:
            function(*args)
    printed = capsys.readouterr().out.splitlines()
    assert printed[:5] == printed[5:]


def test_keys_that_each_side_adds_need_no_sorting(agrees):
    def signs(x):
        found = {}
        for at, name in enumerate("abcdefg"):
            if x[at] > 1:
                found[name] = x[0]
            else:
                found[name] = -x[at]
        return np.array(list(found.values()))

    agrees(signs, *LABELS[:3])


def test_such_keys_are_refused_as_keywords():
    with pytest.raises(lt.LazyTensorError, match="Give the dict all its keys"):
        lt.jit(lambda labels: dict(**_counts(labels, {})))(*LABELS[0])


def test_a_loop_over_too_many_such_keys_is_refused():
    def first(labels):
        counts = _counts(labels, {})
        for label in labels:
            if label > 3:
                counts["e"] = 1
        return next(iter(counts))

    with pytest.raises(lt.LazyTensorError, match="Give it all its keys before that loop"):
        lt.jit(first)(*LABELS[0])


@pytest.mark.parametrize("kind", [list, float])
def test_a_defaultdict_gains_entries_in_the_branches_of_a_loop(same_story, kind):
    def scenario(jit):
        book = collections.defaultdict(kind)

        def note(key, value):
            book[key] += [value] if kind is list else value

        @jit
        def trade(x):
            for value in x:
                for key, sign in ("a", 1), ("b", -1):
                    if sign * value < -0.5:
                        note(key, 1.0)
                    elif sign * value > 0.5 and book[key]:
                        note(key, value)

        trade(np.sin(np.arange(42.0)))
        trade(np.cos(np.arange(42.0)))
        return list(book.items())

    same_story(scenario)
