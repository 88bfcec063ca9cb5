"""FarmHash's Fingerprint64 over a whole Arrow array at once.

Its values are fixed for ever, and TensorFlow's `to_hash_bucket_fast` gives the same ones, which is why the
split, the `hash` op and the spread of counts over workers all use it. The single letters are the names of the
values in FarmHash's own description, which has one function for each range of lengths.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

U64 = NDArray[Any]
"""Of uint64, which NumPy keeps through shifts by a Python integer although its annotations say otherwise."""

_K0 = np.uint64(0xC3A5C85C97CB3127)
_K1 = np.uint64(0xB492B66FBE98F273)
_K2 = np.uint64(0x9AE16A3B2F90404F)
_WORD_BYTES = 8
_BLOCK_BYTES = 64


class _Strings:
    """Strings of one length class, with unaligned little-endian loads from each."""

    def __init__(self, words: U64, start: NDArray[np.int64], length: NDArray[np.int64]) -> None:
        self.words = words
        self.start = start
        self.end = start + length
        self.length = length.astype(np.uint64)
        self.mul = _K2 + self.length * 2

    def load(self, offset: int) -> U64:
        """Eight bytes from `offset`, which counts from the end if it is negative."""
        return self.words[(self.start if offset >= 0 else self.end) + offset]


def fingerprint(values: pa.Array) -> U64:
    """The fingerprint of each value of a string or binary array without nulls."""
    if len(values) == 0:
        return np.empty(0, np.uint64)
    words, start, length = _as_words(values.cast(pa.large_binary()))
    hashes = np.full(len(values), _K2)  # That of the empty string.
    shortest = length.min()
    longest = length.max()
    for low, high, method in _BY_LENGTH:
        if low <= shortest and longest <= high:
            return method(_Strings(words, start, length))
        if low <= longest and shortest <= high:
            chosen = np.flatnonzero((length >= low) & (length <= high))
            hashes[chosen] = method(_Strings(words, start[chosen], length[chosen]))
    return hashes


def _as_words(values: pa.LargeBinaryArray) -> tuple[U64, NDArray[np.int64], NDArray[np.int64]]:
    """The 64-bit word that starts at each byte of the values, and each value's first byte and length."""
    _, offset_buffer, data_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, count=len(values) + 1, offset=values.offset * _WORD_BYTES)
    size = int(offsets[-1] - offsets[0])
    padded = np.zeros(size + _WORD_BYTES, np.uint8)
    if size:
        padded[:size] = np.frombuffer(data_buffer, np.uint8, count=size, offset=offsets[0])
    words: U64 = np.ndarray(size + 1, "<u8", padded, strides=(1,))
    return words, offsets[:-1] - offsets[0], np.diff(offsets)


def scramble(x: U64) -> U64:
    """SplitMix64's finalizer: a one-to-one map in which every input bit reaches every output bit."""
    x = x ^ (x >> 30)
    x *= 0xBF58476D1CE4E5B9
    x ^= x >> 27
    x *= 0x94D049BB133111EB
    x ^= x >> 31
    return x


def _rotate(x: U64, bits: int) -> U64:
    return (x >> bits) | (x << (64 - bits))


def _shift_mix(x: U64) -> U64:
    return x ^ (x >> 47)


def _fold(u: U64, v: U64, mul: U64) -> U64:
    return _shift_mix((v ^ _shift_mix((u ^ v) * mul)) * mul) * mul


def _up_to_3(s: _Strings) -> U64:
    middle = s.words[(s.start + s.end) // 2] & 0xFF
    y = (s.load(0) & 0xFF) + (middle << 8)
    z = s.length + ((s.load(-1) & 0xFF) << 2)
    return _shift_mix(y * _K2 ^ z * _K0) * _K2


def _up_to_7(s: _Strings) -> U64:
    return _fold(s.length + ((s.load(0) & 0xFFFFFFFF) << 3), s.load(-4) & 0xFFFFFFFF, s.mul)


def _up_to_16(s: _Strings) -> U64:
    a = s.load(0) + _K2
    b = s.load(-8)
    return _fold(_rotate(b, 37) * s.mul + a, (_rotate(a, 25) + b) * s.mul, s.mul)


def _ends(s: _Strings, a: U64) -> tuple[U64, U64]:
    """Mix the first and the last 16 bytes, given the first word as `a`."""
    b = s.load(8)
    c = s.load(-8) * s.mul
    d = s.load(-16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    return y, _fold(y, a + _rotate(b + _K2, 18) + c, s.mul)


def _up_to_32(s: _Strings) -> U64:
    return _ends(s, s.load(0) * _K1)[1]


def _up_to_64(s: _Strings) -> U64:
    a = s.load(0) * _K2
    y, z = _ends(s, a)
    e = s.load(16) * s.mul
    f = s.load(24)
    g = (y + s.load(-32)) * s.mul
    h = (z + s.load(-24)) * s.mul
    return _fold(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, s.mul)


def _weak(block: U64, a: U64, b: U64) -> tuple[U64, U64]:
    """Hash four words with two seeds."""
    first = a + block[0]
    a = first + block[1] + block[2]
    return a + block[3], _rotate(b + first + block[3], 21) + _rotate(a, 44) + first


def _absorb(state: U64, block: U64, mul: U64 | np.uint64, weight: int) -> U64:
    """The state after one more block of eight words."""
    x, y, z, v0, v1, w0, w1 = state
    x = _rotate(x + y + v0 + block[1], 37) * mul ^ w1 * weight
    y = _rotate(y + v1 + block[6], 42) * mul + v0 * weight + block[5]
    z = _rotate(z + w0, 33) * mul
    return np.stack([z, y, x, *_weak(block[:4], v1 * mul, x + w0), *_weak(block[4:], z + w1, y + block[2])])


def _longer(s: _Strings) -> U64:
    lanes = np.arange(0, _BLOCK_BYTES, _WORD_BYTES)[:, None]
    seed = np.full(len(s.start), 81, np.uint64)
    state = np.zeros((7, len(seed)), np.uint64)
    state[0] = seed * _K2 + s.load(0)
    state[1] = seed * _K1 + 113
    state[2] = _shift_mix(state[1] * _K2 + 113) * _K2
    active = np.arange(len(seed))  # The strings that have a block left before their last.
    offset = 0
    while len(active):
        state[:, active] = _absorb(state[:, active], s.words[s.start[active] + offset + lanes], _K1, 1)
        offset += _BLOCK_BYTES
        active = active[s.length[active] > offset + _BLOCK_BYTES]
    mul = _K1 + ((state[2] & 0xFF) << 1)
    state[5] += (s.length - 1) & 63
    state[3] += state[5]
    state[5] += state[3]
    x, y, z, v0, v1, w0, w1 = _absorb(state, s.words[s.end - _BLOCK_BYTES + lanes], mul, 9)
    return _fold(_fold(v0, w0, mul) + _shift_mix(y) * _K0 + z, _fold(v1, w1, mul) + x, mul)


_BY_LENGTH = (
    (1, 3, _up_to_3),
    (4, 7, _up_to_7),
    (8, 16, _up_to_16),
    (17, 32, _up_to_32),
    (33, 64, _up_to_64),
    (65, 2**62, _longer),
)
