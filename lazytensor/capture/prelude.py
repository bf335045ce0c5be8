"""Built-in functions that loop, written in plain Python, to be walked and so compiled with their callers."""

# mypy: allow-untyped-defs, allow-untyped-calls

from typing import Any

import numpy as np

from lazytensor.capture.values import Marker

NOTHING: Any = Marker.NOTHING


def extend(items, iterable):
    for item in iterable:
        items.append(item)


def total(iterable, start):
    for item in iterable:
        start = start + item
    return start


def extreme(iterable, beats, key, default):
    best = NOTHING
    for item in iterable:
        value = item if key is None else key(item)
        if best is NOTHING or beats(value, best[0]):
            best = (value,) if key is None else (value, item)
    if best is not NOTHING:
        return best[-1]
    if default is NOTHING:
        raise ValueError("the iterable argument is empty")
    return default


def has(iterable, wanted):
    for item in iterable:  # noqa: SIM110
        if bool(item) == wanted:
            return True
    return False


def first(iterable, default):
    for item in iterable:
        return item
    if default is NOTHING:
        raise StopIteration
    return default


def fold(function, iterable, value):
    for item in iterable:
        value = item if value is NOTHING else function(value, item)
    if value is NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return value


def live(items):
    at = 0
    while at < len(items):
        yield items[at]
        at += 1


def length_if_any(items):
    return len(items) if hasattr(items, "__len__") else None


def counted(bar, items):
    """Each update leaves compiled code, so a long loop makes only about a thousand."""
    stride, done = (length_if_any(items) or 0) // 1000 + 1, 0
    try:
        for item in items:
            yield item
            done += 1
            if done == stride:
                bar.update(stride)
                done = 0
    finally:
        if done:
            bar.update(done)
        bar.close()


def member(name, members, value):
    for each in members:
        if each.value == value:
            return each
    raise ValueError(f"{value!r} is not a valid {name}")


def pulled(iterator):
    while True:
        try:
            item = next(iterator)
        except StopIteration:
            break
        yield item


def indexed(items):
    at = 0
    while True:
        try:
            item = items[at]
        except IndexError:
            break
        yield item
        at += 1


def until(function, sentinel):
    while (item := function()) not in (sentinel,):
        yield item


def live_backwards(items, end):
    while 0 < end <= len(items):
        end -= 1
        yield items[end]


def live_rows(columns):
    at = 0
    while all([at < len(column) for column in columns]):  # noqa: C419
        yield tuple([column[at] for column in columns])
        at += 1


def members(owner, predicate):
    pairs = [(name, getattr(owner, name)) for name in dir(owner) if hasattr(owner, name)]
    return [pair for pair in pairs if predicate is None or predicate(pair[1])]


def within(manager, function, args, kwargs):
    with manager:
        return function(*args, **kwargs)


def dispatched(dispatch, instance, first, /, *args, **kwargs):
    return dispatch(type(first))(instance, first, *args, **kwargs)


def mapped(function, rows):
    for row in rows:
        yield function(*row)


def filtered(function, iterable):
    for item in iterable:
        if item if function is None else function(item):
            yield item


def numbered(iterable, position):
    for item in iterable:
        yield position, item
        position += 1


def chained(iterables):
    for iterable in iterables:
        yield from iterable


def accumulated(iterable, function, value):
    if value is not NOTHING:
        yield value
    for item in iterable:
        value = item if value is NOTHING else function(value, item)
        yield value


def neighbours(iterable):
    last = NOTHING
    for item in iterable:
        if last is not NOTHING:
            yield last, item
        last = item


def cycled(iterable):
    kept = []
    for item in iterable:
        kept.append(item)
        yield item
    while kept:
        yield from kept


def elements(array, indices):
    for index in indices:
        yield array[(*index, ...)]


def position_of(items, wanted):
    for position, item in enumerate(items):
        if wanted in (item,):
            return position
    raise ValueError("the value is not in the list")


def count_of(items, wanted):
    count = 0
    for item in items:
        if wanted in (item,):
            count += 1
    return count


def tally(counter, given, is_mapping, change):
    for key in given:
        counter[key] = change(counter.get(key, 0), given[key] if is_mapping else 1)


def modular_power(base, exponent, modulus):
    result, base = 1 % modulus, base % modulus
    if exponent < 0:
        raise ValueError("a traced pow() with a modulus needs an exponent that is not negative")
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def applied(function, iterable):
    for item in iterable:
        yield function(item)


def with_element(array, _, index):
    return index, array[index]


def pairs(items):
    for i in range(len(items)):
        for j in range(i + 1, len(items)):
            yield items[i], items[j]


def compensated(iterable):
    value = error = 0.0
    for item in iterable:
        term = float(item)
        rounded = value + term
        error += (value - rounded) + term if abs(value) >= abs(term) else (term - rounded) + value
        value = rounded
    return value + error if error == error else value


def bisection(items, x, lo, hi, key, is_right):
    while lo < hi:
        middle = (lo + hi) // 2
        item = items[middle] if key is None else key(items[middle])
        if not x < item if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def ordered(keys, reverse):
    """The positions in a stable sort. Each key is compared with every other, so no order needs carrying."""
    order = np.zeros(len(keys), np.int64)
    for at, key in enumerate(keys):
        rank = 0
        for position, other in enumerate(keys):
            a, b = (key, other) if reverse else (other, key)
            rank += bool(not b < a if position < at else a < b)
        order[rank] = at
    return order


def bit_length(n):
    count, n = 0, abs(n)
    while n:
        count, n = count + 1, n >> 1
    return count


def part(position, row):
    return row[position]


def column(rows, position):
    return [row[position] for row in rows]


def holds(items, wanted):
    return any(wanted in (item,) for item in items)


def sliced(iterable, start, stop, step):
    if stop is not None and stop <= 0:
        return
    for position, item in enumerate(iterable):
        if position >= start and (position - start) % step == 0:
            yield item
        if stop is not None and position + 1 >= stop:
            return


def zipped(generator, column, count, rows):
    if column and count is not None and count <= 0:
        return
    for position, item in enumerate(generator):
        if count is not None and position >= count:
            return
        row = rows[position]
        yield (*row[:column], item, *row[column:])
        if column and count is not None and position + 1 >= count:  # before the generator is asked again
            return


def taken_while(test, iterable):
    for item in iterable:
        if not test(item):
            return
        yield item


def remove(items, wanted):
    del items[position_of(items, wanted)]


def splice(items, start, stop, new):
    head = [] if start is None else items[:start]
    items[:] = head + new + items[max(len(head), len(items[:stop])) :]


def insort(find, a, x, lo=0, hi=None, *, key=None):
    a.insert(find(a, x if key is None else key(x), lo, hi, key=key), x)


# Heaps take the same steps as heapq's, so that the list and the order of ties are the same too.


def _rise(heap, top, hole, item):
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _sink(heap, top, item):
    hole, size = top, len(heap)
    while (child := 2 * hole + 1) < size:
        if child + 1 < size and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, top, hole, item)


def heappush(heap, item):
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


def heapreplace(heap, item):
    least = heap[0]
    _sink(heap, 0, item)
    return least


def heappop(heap):
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heappushpop(heap, item):
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap):
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


def _statistics_error(message):
    import statistics  # only now, since it is slow to import

    return statistics.StatisticsError(message)


def mean(data):
    values = list(data)
    if not values:
        raise _statistics_error("mean requires at least one data point")
    return compensated(values) / len(values)


def variance(lost, power, data, centre=None):
    values = list(data)
    if len(values) <= lost:
        raise _statistics_error("there are too few data points for a variance")
    centre = mean(values) if centre is None else centre
    return (compensated((x - centre) ** 2 for x in values) / (len(values) - lost)) ** power
