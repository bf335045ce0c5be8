"""Threefry-2x32-20, the keyed hash behind random numbers (Salmon, Moraes, Dror and Shaw, 2011)."""

from typing import Any

_WORD = 0xFFFFFFFF
_ROTATIONS = ((17, 29, 16, 24), (13, 15, 26, 6))


def threefry(key: Any, counter: Any) -> Any:
    """64 random bits, from Python integers or uint64 arrays. The first word of each is its low half."""
    low, high = key & _WORD, key >> 32
    keys = (low, high, low ^ high ^ 0x1BD11BDA)
    a, b = ((counter & _WORD) + low) & _WORD, ((counter >> 32) + high) & _WORD
    for group in range(1, 6):
        for turn in _ROTATIONS[group % 2]:
            a = (a + b) & _WORD
            b = ((b << turn | b >> (32 - turn)) & _WORD) ^ a
        a, b = (a + keys[group % 3]) & _WORD, (b + keys[(group + 1) % 3] + group) & _WORD
    return b << 32 | a
