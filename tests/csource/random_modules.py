"""Random modules that print a digest of each function's results, and never use poison."""

import random

WIDTHS = (1, 5, 8, 8, 16, 24, 32, 32, 32, 33, 64, 64, 64, 100, 128)
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
INPUTS = (0, 1, -1, 2, 7, 127, 128, -129, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, -(2**63), 3**39)
MAIN = """
@inputs = constant [{count} x i64] [{inputs}]
@format = constant [8 x i8] c"%d %lx\\0A\\00"
@functions = global [{total} x ptr] [{functions}]
declare i32 @printf(ptr, ...)
define i32 @main() noinline optnone {{
entry:
  br label %function
function:
  %f = phi i32 [0, %entry], [%f.next, %report]
  %slot = getelementptr ptr, ptr @functions, i32 %f
  %callee = load ptr, ptr %slot
  br label %pair
pair:
  %k = phi i32 [0, %function], [%k.next, %pair]
  %hash = phi i64 [0, %function], [%hash.next, %pair]
  %row = udiv i32 %k, {count}
  %column = urem i32 %k, {count}
  %pa = getelementptr i64, ptr @inputs, i32 %row
  %pb = getelementptr i64, ptr @inputs, i32 %column
  %a = load i64, ptr %pa
  %b = load i64, ptr %pb
  %result = call i64 %callee(i64 %a, i64 %b)
  %turned = call i64 @llvm.fshl.i64(i64 %hash, i64 %hash, i64 7)
  %hash.next = add i64 %turned, %result
  %k.next = add i32 %k, 1
  %more = icmp ult i32 %k.next, {pairs}
  br i1 %more, label %pair, label %report
report:
  call i32 (ptr, ...) @printf(ptr @format, i32 %f, i64 %hash.next)
  %f.next = add i32 %f, 1
  %others = icmp ult i32 %f.next, {total}
  br i1 %others, label %function, label %done
done:
  ret i32 0
}}
"""


def random_module(kind, seed, count):
    bodies = [getattr(Writer(f"{seed} {number}"), kind)() for number in range(count)]
    functions = [f"define i64 @f{n}(i64 %a, i64 %b) {{\n{x}\n}}\n" for n, x in enumerate(bodies)]
    return "".join(functions) + MAIN.format(
        count=len(INPUTS),
        pairs=len(INPUTS) ** 2,
        inputs=", ".join(f"i64 {value}" for value in INPUTS),
        total=count,
        functions=", ".join(f"ptr @f{number}" for number in range(count)),
    )


class Writer:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.lines = ["entry:"]
        self.known = {64: ["%a", "%b"]}
        self.variables = []

    def emit(self, text):
        self.lines.append(f"  %v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def resized(self, value, old, new):
        op = "trunc" if new < old else self.dice.choice(("sext", "zext"))
        return value if old == new else self.emit(f"{op} i{old} {value} to i{new}")

    def constant(self, bits):
        near = self.dice.choice((0, 0, 0, 1 << bits - 1, 1 << self.dice.randrange(bits)))
        return (near + self.dice.randint(-3, 5)) % (1 << bits)

    def value(self, bits, depth):
        dice, t = self.dice, f"i{bits}"
        if depth <= 0:
            if dice.random() < 0.25:
                return self.constant(bits)
            if self.variables:
                name, old = dice.choice(self.variables)
                return self.resized(self.emit(f"load i{old}, ptr {name}"), old, bits)
            old = dice.choice(list(self.known))
            return self.resized(dice.choice(self.known[old]), old, bits)
        result = self.operation(
            bits, t, lambda width=bits: self.value(width, depth - dice.randint(1, 2))
        )
        if dice.random() < 0.2:
            self.known.setdefault(bits, []).append(result)
        return result

    def operation(self, bits, t, operand):
        dice, emit, other = self.dice, self.emit, self.dice.choice(WIDTHS)
        match dice.randrange(13):
            case 0 | 1 | 2:
                op = dice.choice(("add", "sub", "mul", "and", "or", "xor"))
                return emit(f"{op} {t} {operand()}, {operand()}")
            case 3 | 4:
                return self.resized(operand(other), other, bits)
            case 5:  # poison if the amount is too large, and then not chosen
                amount = dice.choice((operand(), dice.randrange(bits)))
                shifted = emit(f"{dice.choice(('shl', 'lshr', 'ashr'))} {t} {operand()}, {amount}")
                fits = emit(f"icmp ult {t} {amount}, {bits}")
                return emit(f"select i1 {fits}, {t} {shifted}, {t} {operand()}")
            case 6:
                test = emit(
                    f"icmp {dice.choice(PREDICATES)} i{other} {operand(other)}, {operand(other)}"
                )
                return self.resized(test, 1, bits)
            case 7:
                return emit(f"select i1 {operand(1)}, {t} {operand()}, {t} {operand()}")
            case 8 if bits > 2:
                divisor = emit(f"or {t} {emit(f'and {t} {operand()}, -3')}, 1")
                op = dice.choice(("sdiv", "udiv", "srem", "urem"))
                return emit(f"{op} {t} {operand()}, {divisor}")
            case 9:
                op, x, y = dice.choice(("add", "sub", "mul")), operand(), operand()
                sign = dice.choice("su") if bits <= 64 or op != "mul" else "u"
                pair = emit(
                    f"call {{{t}, i1}} @llvm.{sign}{op}.with.overflow.{t}({t} {x}, {t} {y})"
                )
                overflows = emit(f"extractvalue {{{t}, i1}} {pair}, 1")
                exact = emit(f"{op} n{sign}w {t} {x}, {y}")
                return emit(f"select i1 {overflows}, {t} {operand()}, {t} {exact}")
            case 10:
                names = (
                    "smin",
                    "smax",
                    "umin",
                    "umax",
                    "sadd.sat",
                    "uadd.sat",
                    "ssub.sat",
                    "usub.sat",
                )
                return emit(
                    f"call {t} @llvm.{dice.choice(names)}.{t}({t} {operand()}, {t} {operand()})"
                )
            case 11:
                name = dice.choice(("abs", "ctlz", "cttz", "ctpop", "bitreverse", "fshl", "fshr"))
                first = f"{t} {operand()}"
                rest = ", i1 false" * (name in ("abs", "ctlz", "cttz"))
                if name.startswith("fsh"):
                    rest = f", {dice.choice((first, f'{t} {operand()}'))}, {t} {operand()}"
                return emit(f"call {t} @llvm.{name}.{t}({first}{rest})")
        return emit(f"{dice.choice(('add', 'sub', 'and'))} {t} {operand()}, {self.constant(bits)}")

    def arithmetic(self):
        bits = self.dice.choice(WIDTHS)
        result = self.value(bits, 5)
        if bits > 64:
            result = self.emit(f"xor i{bits} {result}, {self.emit(f'lshr i{bits} {result}, 64')}")
        result = self.resized(result, bits, 64)
        return "\n".join([*self.lines, f"  ret i64 {result}"])

    def control(self):
        """Any flow at all, with counted loops in it. Each way back uses up fuel."""
        dice, count = self.dice, self.dice.randint(3, 9)
        widths = [dice.choice((8, 32, 32, 64)) for _ in range(4)]
        variables = [(self.emit(f"alloca i{bits}"), bits) for bits in widths]
        self.lines += ["  %fuel = alloca i32", "  store i32 60, ptr %fuel"]
        for name, bits in variables:
            self.lines.append(f"  store i{bits} {self.value(bits, 0)}, ptr {name}")
        self.variables = variables
        self.lines.append("  br label %b0")
        for block in range(count):
            self.lines.append(f"b{block}:")
            for _ in range(dice.randrange(3)):
                dice.choice((self.assignment, self.assignment, self.swap, self.counted_loop))()
            later = [f"%b{x}" for x in range(block + 1, min(block + 4, count + 1))]
            targets = [
                dice.choice(later * 3 + [f"%back{dice.randint(0, block)}"]) for _ in range(4)
            ]
            self.branch(targets)
        for block in range(count):
            self.lines.append(f"back{block}:")
            self.burn(f"%b{block}", f"%b{count}")
        self.lines.append(f"b{count}:")
        total = 0
        for name, bits in dice.sample(variables, 3):
            value = self.resized(self.emit(f"load i{bits}, ptr {name}"), bits, 64)
            total = self.emit(f"add i64 {self.emit(f'mul i64 {total}, 1000003')}, {value}")
        return "\n".join([*self.lines, f"  ret i64 {total}"])

    def assignment(self):
        name, bits = self.dice.choice(self.variables)
        self.lines.append(f"  store i{bits} {self.value(bits, self.dice.randrange(2))}, ptr {name}")

    def swap(self):
        pair = self.dice.sample(self.variables, 2)
        values = [self.emit(f"load i{bits}, ptr {name}") for name, bits in pair]
        for (name, bits), (_, old), value in zip(pair, pair[::-1], values[::-1], strict=True):
            self.lines.append(f"  store i{bits} {self.resized(value, old, bits)}, ptr {name}")

    def burn(self, onward, empty):
        left = self.emit(f"add i32 {self.emit('load i32, ptr %fuel')}, -1")
        self.lines.append(f"  store i32 {left}, ptr %fuel")
        self.lines.append(
            f"  br i1 {self.emit(f'icmp sgt i32 {left}, 0')}, label {onward}, label {empty}"
        )

    def branch(self, targets):
        bits = self.dice.choice((8, 32))
        value, kind = self.value(bits, 0), self.dice.randrange(5)
        if kind == 0:
            self.lines.append(f"  br label {targets[0]}")
        elif kind == 1:
            cases = self.dice.sample((0, 1, 2, 3, 7, 127, -1, -128), 6)
            arms = " ".join(f"i{bits} {x}, label {self.dice.choice(targets)}" for x in cases)
            self.lines.append(f"  switch i{bits} {value}, label {targets[0]} [{arms}]")
        else:
            test = self.emit(
                f"icmp {self.dice.choice(PREDICATES)} i{bits} {value}, {self.value(bits, 0)}"
            )
            self.lines.append(f"  br i1 {test}, label {targets[0]}, label {targets[1]}")

    def counted_loop(self):
        dice, loop = self.dice, f"l{len(self.lines)}"
        (name, bits), (total, width) = dice.sample(self.variables, 2)
        t, step = f"i{bits}", dice.choice((1, 1, 1, -1, 4, -3))
        start, bound = (dice.choice((self.value(bits, 0), 4 * dice.randrange(4))) for _ in "ab")
        towards = ("slt", "ult", "sle", "ne") if step > 0 else ("sgt", "ugt", "sge", "ne")
        guard = self.emit(f"icmp {dice.choice(towards)} {t} {start}, {bound}")
        self.lines += [f"  br i1 {guard}, label %{loop}.in, label %{loop}.out", f"{loop}.in:"]
        self.lines += [f"  br label %{loop}", f"{loop}:"]
        self.lines.append(
            f"  %{loop}.i = phi {t} [{start}, %{loop}.in], [%{loop}.next, %{loop}.end]"
        )
        self.lines.append(f"  %{loop}.next = add {t} %{loop}.i, {step}")
        used = f"%{loop}.{dice.choice(('i', 'next'))}"
        old = self.emit(f"mul i{width} {self.emit(f'load i{width}, ptr {total}')}, 3")
        new = self.emit(f"add i{width} {old}, {self.resized(used, bits, width)}")
        self.lines.append(f"  store i{width} {new}, ptr {total}")
        if dice.random() < 0.4:
            self.lines.append(f"  store {t} {used}, ptr {name}")
        self.burn(f"%{loop}.end", f"%{loop}.out")
        self.lines.append(f"{loop}.end:")
        tested = f"%{loop}.{dice.choice(('i', 'next', 'next'))}"
        test = self.emit(f"icmp {dice.choice((*towards, 'ne'))} {t} {tested}, {bound}")
        self.lines += [f"  br i1 {test}, label %{loop}, label %{loop}.out", f"{loop}.out:"]
