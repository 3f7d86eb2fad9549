"""Graphs of the kinds that the compiler makes."""

import random
from functools import cache

from cgra.arch.context import Stream
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.mapper.graph import BankUse, Constant, Graph, Init, Node, Order, Parameter, Use

ALWAYS = Constant(1)


class Builder:
    def __init__(self, name):
        self.graph = Graph(name)

    def op(self, op, *operands, **fields):
        self.graph.nodes.append(Node(op, operands, **fields))
        return Use(len(self.graph.nodes) - 1)

    def next(self, ahead=0, distance=1):
        return Use(len(self.graph.nodes) + ahead, distance)

    def access(self, op, operands, group, offset, stride, activity=1.0):
        stream = Stream(4, base=group, offset=offset)
        bank = BankUse(group, offset, stride, 8, activity)
        return self.op(op, ALWAYS, *operands, stream=stream, bank=bank)

    def load(self, group, offset, stride=4):
        return self.access("load", (), group, offset, stride)

    def store(self, value, group, offset, stride=4, activity=1.0):
        return self.access("store", (value,), group, offset, stride, activity)

    def tree(self, op, values):
        values = list(values)
        while len(values) > 1:
            pairs = [self.op(op, a, b) for a, b in zip(values[::2], values[1::2], strict=False)]
            values = pairs + values[2 * len(pairs) :]
        return values[0]


def gemm(rows=6, columns=6):
    b = Builder(f"gemm{rows}x{columns}")
    left = [b.load(0, 264 * row) for row in range(rows)]
    right = [b.load(1, 4 * column, 256) for column in range(columns)]
    for row, x in enumerate(left):
        for column, y in enumerate(right):
            product = b.op("fmul32", x, y)
            total = b.op("fadd32", b.next(), product, init=Init(0, 1, Constant(0)))
            b.store(total, 2, 264 * row + 4 * column, 0, activity=0.01)
    return b.graph


def sobel(rows=2, columns=4):
    b = Builder(f"sobel{rows}x{columns}")
    pixel = {
        (y, x): b.load(0, 280 * y + 4 * x, 4 * columns)
        for y in range(rows + 2)
        for x in range(columns + 2)
    }

    def edge(first, middle, last):
        return b.op("add", b.op("add", first, last), b.op("shl", middle, Constant(1)))

    for y in range(rows):
        for x in range(columns):
            down = [edge(*(pixel[y + k, x + side] for k in range(3))) for side in (0, 2)]
            across = [edge(*(pixel[y + side, x + k] for k in range(3))) for side in (0, 2)]
            sizes = [b.op("abs", b.op("sub", *pair)) for pair in (down, across)]
            clipped = b.op("smin", b.op("add", *sizes), Constant(255))
            b.store(clipped, 1, 280 * y + 4 * x, 4 * columns)
    return b.graph


def fir(outputs=8, taps=4):
    b = Builder(f"fir{outputs}x{taps}")
    samples = [b.load(0, 4 * k, 4 * taps) for k in range(outputs + taps - 1)]
    weights = [b.load(1, 4 * k, 4 * taps) for k in range(taps)]
    for out in range(outputs):
        total = b.tree("add32", [b.op("mul32", samples[out + k], weights[k]) for k in range(taps)])
        total = b.op("add32", b.next(), total, init=Init(0, 1, Constant(0)))
        b.store(total, 2, 4 * out, 0, activity=0.05)
    return b.graph


def blur(rows=2):
    """A 5x5 filter whose window slides through registers, summed in source order."""
    b = Builder(f"blur{rows}")
    lines = [b.load(0, 264 * y) for y in range(rows + 4)]
    for row in range(rows):
        total = None
        for tap in range(25):
            term = b.op("fmul32", Use(lines[row + tap // 5].node, 4 - tap % 5), Parameter(tap))
            total = b.op("fadd32", total, term) if total else term
        b.store(total, 1, 264 * row)
    return b.graph


def dct(copies=1):
    b = Builder(f"dct{copies}")
    for copy in range(copies):
        x = [b.load(0, 32 * copy + 4 * k, 32 * copies) for k in range(8)]
        for out in range(8):
            terms = [b.op("fmul32", x[k], Parameter((2 * k + 1) * out % 32)) for k in range(8)]
            b.store(b.tree("fadd32", terms), 1, 32 * copy + 4 * out, 32 * copies)
    return b.graph


def chacha(rounds=8):
    b = Builder(f"chacha{rounds}")
    start = [b.op("counter") if k == 12 else Parameter(k) for k in range(16)]
    x = list(start)
    for turn in range(rounds):
        for lane in range(4):
            p, q, r, s = (4 * row + (lane + row * (turn % 2)) % 4 for row in range(4))
            for to, by, mixed, bits in ((p, q, s, 16), (r, s, q, 12), (p, q, s, 8), (r, s, q, 7)):
                x[to] = b.op("add32", x[to], x[by])
                x[mixed] = b.op("rotl32", b.op("xor", x[mixed], x[to]), Constant(bits))
    for k in range(16):
        b.store(b.op("add32", x[k], start[k]), 0, 4 * k, 64)
    return b.graph


def histogram(copies=4):
    b = Builder(f"histogram{copies}")
    for copy in range(copies):
        key = b.op("and", b.load(0, 4 * copy, 4 * copies), Constant(255))
        stream = Stream(4, base=1 + copy, shift=2)
        old = b.op("gather", ALWAYS, key, stream=stream)
        new = b.op("scatter", ALWAYS, key, b.op("add32", old, Constant(1)), stream=stream)
        b.graph.orders += [Order(new.node, old.node, 1), Order(old.node, new.node, 0, 0)]
    return b.graph


def crc(copies=4):
    b = Builder(f"crc{copies}")
    for copy in range(copies):
        byte = b.load(0, 264 * copy)
        state, init = b.next(4), Init(0, 1, Constant(-1))
        key = b.op("and", b.op("xor", state, byte, init=init), Constant(255))
        entry = b.op("gather", ALWAYS, key, stream=Stream(4, base=1, shift=2))
        rest = b.op("lshr32", state, Constant(8), init=Init(0, 1, Parameter(0)))
        b.store(b.op("xor", entry, rest), 2, 4 * copy, 0, activity=0.01)
    return b.graph


def mandelbrot(copies=4):
    b = Builder(f"mandelbrot{copies}")
    zero = Init(0, 1, Constant(0))
    for copy in range(copies):
        cx = b.load(0, 4 * copy, 0)
        x, y = b.op("mov", b.next(6), init=zero), b.op("mov", b.next(7), init=zero)
        xx, yy, xy = b.op("fmul32", x, x), b.op("fmul32", y, y), b.op("fmul32", x, y)
        b.op("fadd32", b.op("fsub32", xx, yy), cx)
        b.op("fadd32", b.op("fadd32", xy, xy), Parameter(0))
        inside = b.op("fle32", b.op("fadd32", xx, yy), Parameter(1))
        b.store(b.op("add32", b.next(), inside, init=zero), 1, 4 * copy, 0, activity=0.02)
    return b.graph


def tangle(seed, size=24):
    """Random operations of every latency, with carried uses, parameters and orders."""
    rng = random.Random(seed)
    b = Builder(f"tangle{seed}")
    values = [b.load(0, 0), b.op("counter")]
    arities = {"add": 2, "xor": 2, "sub": 2, "mul": 2, "fadd32": 2, "select": 3, "abs": 1}

    def operand():
        roll = rng.random()
        if roll < 0.2:
            return rng.choice([Constant(rng.randrange(-3, 9)), Parameter(rng.randrange(4))])
        if roll < 0.3:
            return Use(rng.randrange(min(size, len(values) + 3)), rng.randrange(1, 3))
        return rng.choice(values[-6:])

    while len(values) < size:
        op = rng.choice(list(arities))
        init = Init(0, 1, operand()) if arities[op] < 3 and rng.random() < 0.15 else None
        values.append(b.op(op, *(operand() for _ in range(arities[op])), init=init))
    first, second = b.store(values[-1], 1, 0), b.store(values[-2], 1, 4)
    b.graph.orders += [Order(first.node, second.node), Order(second.node, 0, 6)]
    return b.graph


@cache
def fabric_of(description):
    """A shipped machine's name, then its overrides."""
    name, *overrides = description.split()
    return build_fabric(load_machine(name, overrides))
