import operator
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest

import lazytensor as lt

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Layer:
    weight: object
    name: str = field(default="dense", metadata={"static": True})


@dataclass
class Doubled:
    value: float

    def __post_init__(self):
        self.twice = 2 * self.value


def test_every_container_comes_back_as_it_was():
    nested = [
        (1, None),
        {"b": 3, "a": 2},
        Point(4, 5),
        Layer(6, "first"),
        OrderedDict(z=7, a=8),
        defaultdict(list, k=9),
    ]
    leaves, structure = lt.tree.flatten(nested)
    assert leaves == list(range(1, 10))
    assert structure.num_leaves == 9
    back = lt.tree.unflatten(structure, leaves)
    assert back == nested
    assert list(map(type, back)) == list(map(type, nested))
    assert list(back[1]) == ["b", "a"]
    assert back[5].default_factory is list


def test_structures_ignore_the_order_of_keys_but_not_static_fields():
    one, other = lt.tree.structure({"a": 1, "b": 2}), lt.tree.structure({"b": 0, "a": 0})
    assert one == other
    assert hash(one) == hash(other)
    assert lt.tree.structure(Layer(1, "a")) != lt.tree.structure(Layer(1, "b"))
    assert lt.tree.structure([1]) != lt.tree.structure((1,))


def test_map_reduce_and_all():
    assert lt.tree.map(operator.sub, {"a": 5, "b": [7]}, {"b": [1], "a": 2}) == {"a": 3, "b": [6]}
    assert lt.tree.map(len, [[1, 2], (3,)], is_leaf=lambda x: x in ([1, 2], (3,))) == [2, 1]
    assert lt.tree.map(lambda a, b: b, [0, 0], [(1, 2), 3]) == [(1, 2), 3]
    assert lt.tree.reduce(operator.add, [1, (2, {"k": 3})]) == 6
    assert lt.tree.reduce(operator.add, [], 10) == 10
    assert lt.tree.all([1, (True,)])
    assert not lt.tree.all([1, {"k": 0}])


def test_a_dataclass_is_rebuilt_without_running_its_initialiser():
    assert vars(lt.tree.map(operator.neg, Doubled(3))) == {"value": -3, "twice": -6}


def test_a_mismatch_names_its_place():
    with pytest.raises(ValueError, match=r"\['k'\]\.y is nested as \[\*\], but should be \[\*, \*\]"):
        lt.tree.map(operator.add, {"k": Point(1, [2, 3])}, {"k": Point(1, [2])})
    with pytest.raises(ValueError, match="has 2 leaves, but got 1"):
        lt.tree.unflatten(lt.tree.structure([1, 2]), [1])


def test_endless_and_very_deep_nesting_are_refused():
    endless = {"items": [1]}
    endless["items"] += [endless, endless]
    with pytest.raises(ValueError, match="contains itself"):
        lt.tree.leaves(endless)
    deep = 1.0
    for _ in range(99):
        deep = [deep]
    assert lt.jit(lambda x: x)(deep) == deep
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(ValueError, match="more than 100 deep"):
        lt.tree.leaves(deep)


def test_ravel_keeps_shapes_and_dtypes():
    nested = {"w": np.ones((2, 2), np.float32), "b": np.arange(2.0), "c": 7.0}
    vector, unravel = lt.tree.ravel(nested)
    np.testing.assert_array_equal(vector, [0, 1, 7, 1, 1, 1, 1])
    back = unravel(vector * 2)
    np.testing.assert_array_equal(back["w"], np.full((2, 2), 2, np.float32), strict=True)
    assert back["c"] == 14
    with pytest.raises(ValueError, match=r"\(7,\)"):
        unravel(np.zeros(6))


def test_ravel_can_be_traced_and_differentiated():
    nested = [np.arange(3.0), np.ones((2, 1))]
    vector, unravel = lt.tree.ravel(nested)
    np.testing.assert_array_equal(
        lt.grad(lambda v: (lt.tree.ravel(unravel(v))[0] ** 2).sum())(vector), 2 * vector
    )
