"""Host calls that fill bytearrays, maps and C's memory, whoever has made those and whatever shows them."""

import array
import ctypes
import io
import mmap
import socket
import sqlite3
import struct

import numpy as np
import pytest

import lazytensor as lt

GRID = np.arange(4.0)
Four = ctypes.c_double * 4


@pytest.fixture(autouse=True, params=["numpy", "c"])
def backend(on_numpy, monkeypatch, request):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


class Body(ctypes.Structure):
    _fields_ = (("x", ctypes.c_double), ("v", ctypes.c_double))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Body), ctypes.c_double)
def advance(body, dt):
    body[0].x += dt * body[0].v
    return 0


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double))
def increment(numbers):
    for at in range(4):
        numbers[at] += 1


class Rig:
    def __init__(self):
        self.source, self.sink = io.BytesIO(np.arange(1.0, 99).tobytes()), io.BytesIO()
        self.u, self.raw, self.held, self.map = np.zeros(4), bytearray(32), Four(), mmap.mmap(-1, 32)
        self.frame, self.shown, self.mapped = map(np.frombuffer, (self.raw, self.held, self.map))
        self.total = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: sum(self.held))
        self.bump = ctypes.CFUNCTYPE(None)(lambda: increment(self.held))
        self.samples = array.array("d")
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table scores as select 0.75 as score")


def own_structure(s, k):
    body = Body(1, k)
    for _ in range(20):
        advance(ctypes.byref(body), k)
    return body.x


def own_structure_with_a_status(s, k):
    body = Body()
    body.v = k
    return advance(ctypes.byref(body), k) + body.x


def own_c_array(s, k):
    increment(out := Four(*(k * GRID)))
    return np.ctypeslib.as_array(out) + sum(out)


def c_view_that_is_only_read(s, k):
    ctypes.memmove(out := Four(), np.ctypeslib.as_ctypes(x := k * GRID), 32)
    return np.array(out) + x


def own_bytearray(s, k):
    s.source.readinto(raw := bytearray(32))
    return k * np.frombuffer(raw)


def own_array(s, k):
    (numbers := array.array("d")).fromfile(s.source, 4)
    return k * np.array(numbers)


def own_packet(s, k):
    (packet := bytearray(b"HD")).extend((k * GRID).tobytes())
    s.sink.write(packet)


def packed(s, k):
    struct.pack_into("d", raw := bytearray(8), 0, k)
    s.sink.write(raw + struct.pack("d", 2 * k))


def saved_in_memory(s, k):
    np.save(file := io.BytesIO(), k * GRID)
    file.seek(0)
    return np.load(file)


def queried(s, k):
    (cursor := s.database.cursor()).execute("select max(score) from scores")
    if k > (best := cursor.fetchone()[0]):
        cursor.execute("insert into scores values (?)", (float(k),))
    return best


def appended(s, k):
    s.samples.append(2 * k)


def written_for_c(s, k):
    s.shown[0] += k
    return s.total()


def story(step, jit):
    rig, step = Rig(), jit(step)
    return [step(rig, k) for k in (0.5, 1.5, 2.5)], rig.sink.getvalue(), rig.u, list(rig.samples)


@pytest.mark.parametrize(
    "step",
    [
        own_structure,
        own_structure_with_a_status,
        own_c_array,
        c_view_that_is_only_read,
        own_bytearray,
        own_array,
        own_packet,
        packed,
        saved_in_memory,
        queried,
        appended,
        written_for_c,
    ],
)
def test_each_run_has_its_own_contents(same_story, step):
    same_story(lambda jit: story(step, jit))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, k: increment(np.ctypeslib.as_ctypes(s.u)), "only a copy of the array"),
        (lambda s, k: (increment(Four.from_buffer(y := np.zeros(4))), k * y), "only a copy of the array"),
        (lambda s, k: (s.source.readinto(memoryview(y := np.zeros(4))), k * y), "only a copy of the array"),
        (lambda s, k: s.source.readinto(s.u.data), "cannot change this memoryview"),
        (lambda s, k: (s.source.readinto(s.raw), k * s.frame), "has changed s.frame"),
        (lambda s, k: (s.map.write(s.source.read(8)), k * s.mapped), "has changed s.mapped"),
        (lambda s, k: (increment(s.held), k * s.shown), "has changed s.shown"),
        (lambda s, k: (s.bump(), k * s.shown), "has changed s.shown"),
        (lambda s, k: array.array("d").append(k), "Use a list"),
    ],
)
def test_a_write_that_an_array_would_miss_raises(step, message):
    with pytest.raises(lt.LazyTensorError, match=message):
        story(step, lt.jit)


def test_a_packet_is_sent_once(same_story):
    def scenario(jit):
        near, far = socket.socketpair()

        @jit
        def send(k):
            (packet := bytearray(b"HD")).extend((k * GRID).tobytes())
            near.sendall(packet)

        with near, far:
            send(1.0), send(2.0)
            return far.recv(1000)

    same_story(scenario)
