"""What a draw is made with."""

import numpy as np

FLOATS = ["float32", "float32", "float64", "float16"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
COMMON = [*FLOATS, "int32", "int64"]
DRAWS = []


def draws(function):
    DRAWS.append(function)
    return function


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def maybe(self, *options):
        return self.pick(None, *options)

    def number(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def numbers(self, lowest, highest, count):
        return [self.number(lowest, highest) for _ in range(count)]

    def shape(self, rank, largest=4):
        """Now and then it is empty."""
        return [0 if self.number(0, 19) == 0 else self.number(1, largest) for _ in range(rank)]

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.number(1, rank)]
        return [int(axis) - rank * self.number(0, 1) for axis in chosen]

    def values(self, dtype, *shape):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.random.standard_normal(shape)).astype(dtype)
        lowest = 0 if np.dtype(dtype).kind in "ub" else -4
        return self.places(lowest, 1 if dtype == "bool" else 5, *shape).astype(dtype)

    def places(self, lowest, highest, *shape):
        return np.asarray(self.random.integers(lowest, highest + 1, shape))

    def bits(self, dtype, *shape):
        data = self.random.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(shape)

    def within(self, lowest, highest, dtype, *shape):
        return np.asarray(self.random.uniform(lowest, highest, shape)).astype(dtype)
