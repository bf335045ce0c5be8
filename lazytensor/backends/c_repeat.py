"""A loop's memory and counters as the plain data that the `repeat` macro renders."""

from lazytensor.backends.c_names import Context, Names, memory_type
from lazytensor.graph.size_classes import EXACT
from lazytensor.schedule.stages import Carry, Row
from lazytensor.schedule.statements import Repeat
from lazytensor.schedule.values import Buffer, Literal, Load


def repeat_context(repeat: Repeat, names: Names) -> Context:
    """It names the body's buffers, so the body comes afterwards."""
    stage, count = repeat.stage, repeat.stage.count
    if isinstance(count, Literal):
        count_value = names.number("steps", stage, int(count.number))
    else:
        assert isinstance(count, Load)
        count_value = names.place(count.buffer, count.index)
    step = names.name(stage.step, "step")
    following = {carry.following for carry in stage.carries}
    carries = [_carry(carry, repeat, names) for carry in stage.carries]
    temporaries = [b for b in (*repeat.local, *repeat.offsets, *repeat.in_carries) if b not in following]
    return {
        "kind": "repeat",
        "step": step,
        "count": f"{step}_count",
        "done": f"{step}_done",
        "count_value": count_value,
        "reverse": stage.loop.reverse,
        "stops": stage.loop.stops,
        "steps_run": names.name(stage.target),
        "nanoseconds": names.number("nanoseconds", stage, min(repeat.nanoseconds, 10**9))
        if repeat.nanoseconds
        else None,
        "is_branch": stage.loop.kind == "cond",
        "tasks": names.number("tasks", stage, repeat.tasks) if repeat.tasks > 1 else None,
        "carries": carries,
        "rows": [_row(row, names) for row in stage.rows],
        "temporaries": [_temporary(buffer, repeat, names) for buffer in temporaries],
    }


def _address(buffer: Buffer, repeat: Repeat, names: Names) -> str | None:
    """None for a local variable, and for an array in a carry's memory."""
    if repeat.room and buffer in repeat.offsets:
        return f"{names.name(repeat.room)} + {names.number('offset', buffer, repeat.offsets[buffer])}"
    return names.off_the_stack(buffer) if buffer.size <= EXACT else None


def _carry(carry: Carry, repeat: Repeat, names: Names) -> Context:
    size, address = carry.home.size, _address(carry.following, repeat, names)
    return {
        "type": memory_type(carry.home.dtype),
        "home": names.name(carry.home),
        "current": names.name(carry.current, "state"),
        "following": None if carry.following is carry.current else names.name(carry.following, "next"),
        "local": size <= EXACT and address is None,
        "size": names.integer("n", carry, size),
        "spare": None if carry.following is carry.current else address,
    }


def _row(row: Row, names: Names) -> Context:
    return {
        "type": ("" if row.is_written else "const ") + memory_type(row.buffer.dtype),
        "name": names.name(row.buffer, "row"),
        "base": names.name(row.base),
        "offset": names.number("offset", row, row.offset),
        "stride": names.number("stride", row, row.stride),
    }


def _temporary(buffer: Buffer, repeat: Repeat, names: Names) -> Context:
    carry = repeat.in_carries.get(buffer)
    return {
        "type": memory_type(buffer.dtype),
        "name": names.name(buffer, "tile"),
        "address": _address(buffer, repeat, names),
        "carry": carry and names.name(carry),
        "size": buffer.size if buffer.size <= EXACT else None,
    }
