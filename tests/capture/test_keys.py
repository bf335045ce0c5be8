"""Keys, members and factories: their order, their attributes, and those that a call makes."""

import collections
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


def test_a_filter_cannot_decide_the_place_of_a_repeated_key():
    with pytest.raises(lt.LazyTensorError, match="the order of this dict"):
        lt.jit(lambda x: {key: v for key, v in zip("aba", x, strict=True) if v > 0})(np.ones(3))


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
