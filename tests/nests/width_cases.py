"""A loop in LLVM IR for each width, which applies every operation to one row of operands."""

import itertools
import random

import numpy as np

LANES = 5
# A row's columns, 8 bytes each. The last two leave room for the widest load.
COLUMNS = (
    *("a", "b", "c", "amount", "divisor", "lane", "far_lane"),
    *(f"{name}{bits}" for bits in (32, 64) for name in ("x", "y", "z", "signed", "unsigned")),
    *("spare", "end"),
)
FLOATS = {32: "float", 64: "double"}
_SUMS = ("sadd", "ssub", "uadd", "usub")
_REALS = [0.0, 1.0, 0.5, 1.5, 2.5, 0.49999997, 0.1, 1e-40, 5e-324, 3e38, 1e308, np.inf, np.nan]


class Loop:
    """`labels` has the instruction behind each 8 bytes of a row of results."""

    def __init__(self, bits):
        self.bits, self.lines, self.labels = bits, [], []
        self.columns = {}
        for number, name in enumerate(COLUMNS[:-2]):
            word = self.emit("i64", f"load i64, {self.at('%row', 8 * number)}, align 8")
            width = int(name[-2:]) if name[-1].isdigit() else bits
            value = self.resize(word, width)
            self.columns[name] = (
                self.cast("bitcast", value, FLOATS[width]) if name[-1].isdigit() else value
            )

    def emit(self, type_, instruction):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return f"{type_} {name}"

    def at(self, pointer, offset):
        return self.emit("ptr", f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def cast(self, name, value, to):
        return self.emit(to, f"{name} {value} to {to}")

    def resize(self, value, bits, extension="zext"):
        old = int(type_of(value)[1:])
        return (
            value
            if old == bits
            else self.cast(extension if old < bits else "trunc", value, f"i{bits}")
        )

    def binary(self, name, left, right, result=None):
        return self.emit(result or type_of(left), f"{name} {left}, {right.rpartition(' ')[2]}")

    def call(self, name, *args, result=None):
        """LLVM's parser adds the types to an intrinsic's name."""
        result = result or type_of(args[0])
        return self.emit(result, f"call {result} @{name}({', '.join(args)})")

    def vector(self, lanes):
        type_ = f"<{len(lanes)} x {type_of(lanes[0])}>"
        whole = f"{type_} zeroinitializer"
        for position, lane in enumerate(lanes):
            whole = self.emit(type_, f"insertelement {whole}, {lane}, i32 {position}")
        return whole

    def slots(self, count, label):
        """The address of so many further results."""
        self.labels += [label] * count
        return self.at("%results", 8 * (len(self.labels) - count))

    def keep(self, value, label=None):
        type_, label = type_of(value), label or self.lines[-1]
        if type_.startswith("{"):
            for index, member in enumerate(type_[2:-2].split(", ")):
                self.keep(self.emit(member, f"extractvalue {value}, {index}"), label)
        elif type_.startswith("<"):
            length, element = type_[1:-1].split(" x ")
            for index in range(int(length)):
                self.keep(self.emit(element, f"extractelement {value}, i32 {index}"), label)
        elif type_.startswith("i"):
            self.lines.append(f"store {self.resize(value, 64)}, {self.slots(1, label)}, align 8")
        else:  # any NaN equals any other
            is_nan = self.binary("fcmp uno", value, value, "i1")
            plain = self.emit(type_, f"select {is_nan}, {type_} 77.0, {value}")
            self.lines.append(f"store {plain}, {self.slots(1, label)}, align 8")

    def text(self):
        body = "\n  ".join(self.lines)
        return f"""define void @kernel(ptr %in, ptr %out, i64 %rows) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %row = getelementptr [{len(COLUMNS)} x i64], ptr %in, i64 %i
  %results = getelementptr [{len(self.labels)} x i64], ptr %out, i64 %i
  {body}
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %rows
  br i1 %done, label %exit, label %loop
exit:
  ret void
}}
"""


def type_of(value):
    return value.rpartition(" ")[0]


def integer_loop(bits):
    loop = Loop(bits)
    for add_cases in (_instructions, _intrinsics, _conversions, _vectors, _memory):
        add_cases(loop, random.Random(bits), **loop.columns)
    return loop


def _constant(dice, bits, least=0, end=None):
    return f"i{bits} {dice.randrange(least, end or 1 << bits)}"


def _instructions(loop, dice, a, b, amount, divisor, **_):
    bits = loop.bits
    for name in ("add", "sub", "mul", "and", "or", "xor"):
        loop.keep(loop.binary(name, a, b))
    for name in ("shl", "lshr", "ashr"):
        for second in (amount, _constant(dice, bits, end=bits)):
            loop.keep(loop.binary(name, a, second))
    # A constant divisor is never -1, whose quotient may overflow.
    constants = [
        _constant(dice, bits, 1, min(end, 1 << bits) - 1) for end in (20, 1 << 64) if bits > 1
    ]
    for name in ("udiv", "urem", "sdiv", "srem") if bits > 1 else ("udiv", "urem"):
        for second in (divisor, *constants):
            loop.keep(loop.binary(name, a, second))
    for name in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        loop.keep(loop.binary(f"icmp {name}", a, b, "i1"))
    loop.keep(loop.emit(type_of(a), f"select {loop.resize(amount, 1)}, {a}, {b}"))
    loop.keep(loop.emit(type_of(a), f"freeze {a}"))


def _intrinsics(loop, dice, a, b, c, **_):
    bits, type_ = loop.bits, type_of(a)
    for name in ("smin", "smax", "umin", "umax", *(f"{name}.sat" for name in _SUMS)):
        loop.keep(loop.call(f"llvm.{name}", a, b))
    for name in (*_SUMS, "smul", "umul"):
        loop.keep(loop.call(f"llvm.{name}.with.overflow", a, b, result=f"{{ {type_}, i1 }}"))
    for name in ("abs", "ctlz", "cttz"):
        loop.keep(loop.call(f"llvm.{name}", a, "i1 false"))
    for name in ("ctpop", "bitreverse", *["bswap"] * (bits % 16 == 0)):
        loop.keep(loop.call(f"llvm.{name}", a))
    for name in ("fshl", "fshr"):
        for args in ((a, b, c), (a, a, c), (a, b, _constant(dice, bits))):
            loop.keep(loop.call(f"llvm.{name}", *args))
    loop.keep(loop.call("llvm.expect", a, f"{type_} 1"))
    for name in ("scmp", "ucmp"):
        for width in (max(bits, 2), dice.randint(2, 64)):
            loop.keep(loop.call(f"llvm.{name}", a, b, result=f"i{width}"))


def _conversions(loop, dice, a, **columns):
    type_ = type_of(a)
    for width in (1, 64, dice.randint(2, 63), max(loop.bits - 1, 1), min(loop.bits + 1, 64)):
        for extension in ("zext", "sext"):
            loop.keep(loop.resize(a, width, extension), f"{extension} or trunc to i{width}")
    loop.keep(loop.cast("ptrtoint", loop.cast("inttoptr", a, "ptr"), f"i{dice.randint(1, 64)}"))
    for element in ("i8", "i24", "[3 x i16]"):
        indexed = loop.emit("ptr", f"getelementptr {element}, ptr null, {a}")
        loop.keep(loop.cast("ptrtoint", indexed, "i64"))
    for width, real in FLOATS.items():
        for sign, name in (("s", "signed"), ("u", "unsigned")):
            fitting = columns[f"{name}{width}"]
            loop.keep(loop.cast(f"{sign}itofp", a, real))
            loop.keep(loop.cast(f"fpto{sign}i", fitting, type_))
            for number in (fitting, columns[f"x{width}"]):
                loop.keep(loop.call(f"llvm.fpto{sign}i.sat", number, result=type_))
        # LLVM itself compiles these only at the widths of C's long.
        for name in {32: ("lrint", "lround"), 64: ("lrint", "lround", "llrint", "llround")}.get(
            loop.bits, ()
        ):
            small = loop.binary("fmul", columns[f"signed{width}"], f"{real} 0.25")
            loop.keep(loop.call(f"llvm.{name}", small, result=type_))


def _vectors(loop, dice, a, b, c, amount, divisor, lane, far_lane, **_):
    bits, type_ = loop.bits, type_of(a)
    whole = loop.vector([a, b, c, amount, divisor])
    loop.keep(loop.emit(type_, f"extractelement {whole}, {lane}"))
    loop.keep(loop.emit(type_of(whole), f"insertelement {whole}, {type_} 1, {lane}"))
    if bits in (1, 2, 7, 8, 9):  # more lanes than a byte can name
        table = ", ".join(f"i16 {7 * position}" for position in range(260))
        loop.keep(loop.emit("i16", f"extractelement <260 x i16> <{table}>, {far_lane}"))
    for name in ("add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"):
        loop.keep(loop.call(f"llvm.vector.reduce.{name}", whole, result=type_))
    pair, other = loop.vector([a, b]), loop.vector([c, a])
    flags = f"{{ {type_of(pair)}, <2 x i1> }}"
    loop.keep(loop.call("llvm.vector.reverse", pair))
    loop.keep(loop.call("llvm.sadd.sat", pair, other))
    loop.keep(loop.call("llvm.usub.with.overflow", pair, other, result=flags))
    loop.keep(loop.emit(type_of(pair), f"shufflevector {pair}, {other}, <2 x i32> <i32 2, i32 1>"))
    less = loop.binary("icmp slt", pair, other, "<2 x i1>")
    loop.keep(loop.emit(type_of(pair), f"select {less}, {pair}, {other}"))
    for source, length in ((pair, 2), (whole, LANES)):
        width = dice.choice(
            [n for n in range(1, 65) if length * bits % n == 0 and length * bits <= 10 * n]
        )
        loop.keep(loop.cast("bitcast", source, f"<{length * bits // width} x i{width}>"))


def _memory(loop, dice, a, b, c, amount, **_):
    bits, type_ = loop.bits, type_of(a)
    # What lies beside an odd width in its last byte is unspecified, so it is read back instead.
    for alignment in (1, 8):
        place = loop.slots(1, "spare")
        loop.lines.append(f"store {a}, {place}, align {alignment}")
        loop.keep(loop.emit(type_, f"load {type_}, {place}, align {alignment}"))
    length = f"{type_} {min(5, (1 << bits) - 1)}"
    for name in ("memset", "memset.inline", "memcpy", "memcpy.inline", "memmove"):
        source = loop.resize(c, 8) if name.startswith("memset") else "ptr %row"
        loop.lines.append(
            f"call void @llvm.{name}({loop.slots(1, name)}, {source}, {length}, i1 false)"
        )
    if bits % 8:
        return
    whole = loop.vector([a, b, c, a])
    vector = type_of(whole)
    mask = loop.cast("bitcast", loop.resize(c, 4), "<4 x i1>")
    loop.keep(loop.emit(vector, f"load {vector}, ptr %row, align 8"))
    loop.lines.append(f"store {whole}, {loop.slots(4, 'a vector store')}, align 8")
    third = loop.emit("ptr", f"getelementptr {vector}, ptr %row, i64 0, i64 2")
    loop.keep(loop.emit(type_, f"load {type_}, {third}, align 1"))
    if bits.bit_count() > 1:  # LLVM's own masked accesses would pad such lanes
        return
    loop.keep(loop.call("llvm.masked.load", "ptr align 8 %row", mask, whole, result=vector))
    target = loop.slots(4, "masked.store").replace("ptr", "ptr align 8")
    loop.lines.append(f"call void @llvm.masked.store({whole}, {target}, {mask})")
    indices = loop.vector([loop.binary("and", x, f"{type_} 3") for x in (a, b, c, amount)])

    def pointers(base):
        indexed = loop.emit("<4 x ptr>", f"getelementptr i64, {base}, {indices}")
        return indexed.replace("> ", "> align 8 ")

    loop.keep(loop.call("llvm.masked.gather", pointers("ptr %row"), mask, whole, result=vector))
    targets = pointers(loop.slots(4, "masked.scatter"))
    loop.lines.append(f"call void @llvm.masked.scatter({whole}, {targets}, {mask})")


def float_loop(bits):
    loop, real = Loop(bits), FLOATS[bits]
    x, y, z, fitting = (loop.columns[f"{name}{bits}"] for name in ("x", "y", "z", "signed"))
    suffix = "f" * (bits == 32)
    for name in ("fadd", "fsub", "fmul", "fdiv"):
        loop.keep(loop.binary(name, x, y))
    relations = itertools.product("ou", ("eq", "ne", "lt", "le", "gt", "ge"))
    for name in ("ord", "uno", "true", "false", *map("".join, relations)):
        loop.keep(loop.binary(f"fcmp {name}", x, y, "i1"))
    loop.keep(loop.emit(real, f"fneg {x}"))
    loop.keep(loop.cast("fpext", x, "double") if bits == 32 else loop.cast("fptrunc", x, "float"))
    for name in (
        "fabs",
        "sqrt",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "nearbyint",
        "round",
        "roundeven",
    ):
        for callee in (f"llvm.{name}", name + suffix):
            loop.keep(loop.call(callee, x))
    for name in ("minnum", "maxnum", "minimumnum", "maximumnum", "minimum", "maximum", "copysign"):
        loop.keep(loop.call(f"llvm.{name}", x, y))
    for name in ("fmin", "fmax", "copysign"):
        loop.keep(loop.call(name + suffix, x, y))
    for name in ("lrint", "llrint", "lround", "llround"):
        loop.keep(loop.call(name + suffix, fitting, result="i64"))
    odd = loop.binary("or", loop.columns["a"], f"i{bits} 1")
    for name in ("abs",) if bits == 32 else ("labs", "llabs"):
        loop.keep(loop.call(name, odd))
    for name in ("fmuladd", *["fma"] * (bits == 32)):
        loop.keep(loop.call(f"llvm.{name}", x, y, z))
    for mask in (*(1 << bit for bit in range(10)), 0x1F8, 0x207):
        loop.keep(loop.call("llvm.is.fpclass", x, f"i32 {mask}", result="i1"))
    whole = loop.vector([x, y, fitting, y])
    for name in ("fmin", "fmax", "fminimum", "fmaximum", "fadd", "fmul"):
        start = [z] * (name in ("fadd", "fmul"))
        loop.keep(loop.call(f"llvm.vector.reduce.{name}", *start, whole, result=real))
    loop.keep(loop.cast("bitcast", loop.vector([x, y]), f"<4 x i{bits // 2}>"))
    loop.keep(loop.call("llvm.fptosi.sat", loop.vector([x, y]), result="<2 x i12>"))
    return loop


def operands(bits):
    """Rows with every pair of edge values, then random ones. Integers have noise above `bits`."""
    dice, top = random.Random(bits), 1 << bits - 1
    edges = [0, 1, 2, top - 1, top, top + 1, -2, -1, 1 << bits // 2, (1 << bits // 2) - 1]
    near = [limit + step for limit in (top, 2 * top) for step in (-1, -0.5, 0, 1)]
    reals = [sign * real for real in (*_REALS, *near) for sign in (1, -1)]
    pairs = [*itertools.product(edges, edges)]
    pairs += [(dice.getrandbits(bits), dice.getrandbits(dice.randint(1, bits))) for _ in range(150)]
    rows = []
    for number, (a, b) in enumerate(pairs):
        a, b = a % (2 * top), b % (2 * top)
        divisor = 1 if b == 0 or (a, b) == (top, 2 * top - 1) else b
        lanes = [dice.randrange(min(count, 2 * top)) for count in (LANES, 260)]
        integers = [a, b, dice.getrandbits(bits), number % bits, divisor, *lanes]
        row = [(value | dice.getrandbits(64) << bits) % (1 << 64) for value in integers]
        x = reals[number % len(reals)] if number < 3 * len(reals) else dice.uniform(-3, 3) * top
        y, z = (dice.choice([dice.choice(reals), dice.uniform(-9, 9)]) for _ in range(2))
        inside = [dice.uniform(-0.99, 0.99) * top, dice.uniform(0, 1.99) * top]
        with np.errstate(over="ignore"):
            for real, word in ((np.float32, np.uint32), (np.float64, np.uint64)):
                values = np.array([x, y, z, *inside]).astype(real)
                # Which of two zeros is the smaller is left to the processor.
                values[1] = values[1] if values[0] or values[1] else values[0]
                row += values.view(word).tolist()
        rows.append([*row, 0, 0])
    return np.array(rows, np.uint64)
