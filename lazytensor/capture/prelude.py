"""Built-in functions that loop, written in plain Python, to be walked and so compiled with their callers."""

# mypy: allow-untyped-defs

from typing import Any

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
    best = score = NOTHING
    for item in iterable:
        value = item if key is None else key(item)
        if score is NOTHING or beats(value, score):
            best, score = (None if key is None else item), value
    if score is not NOTHING:
        return score if key is None else best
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


def position_of(items, wanted):
    for position, item in enumerate(items):
        if item is wanted or item == wanted:
            return position
    raise ValueError("the value is not in the list")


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


def bit_length(n):
    count, n = 0, abs(n)
    while n:
        count, n = count + 1, n >> 1
    return count
