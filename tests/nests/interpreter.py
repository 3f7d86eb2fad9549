"""Runs nests in place of their loops, inside the program built for this machine.

Each nest is written out as C that follows its statements one by one. It shares no arithmetic with
the compiler, and stops the program when a nest breaks a rule of its form.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from cgra.codegen.splice import Offload, splice
from cgra.frontend.load import parse_module
from cgra.lift.structure import nest_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.nest.poly import Poly
from cgra.nest.tree import Load, Loop, Require, Store, Unsupported
from cgra.nest.value import walk
from cgra.passes.pipeline import normalize

VERSIONS = ("as read", "pessimistic", "optimistic")

# {a} is an operand's bits, {sa} the same as a signed integer, {fa} as a float; {n} is its width.
_OPERATIONS = {
    "add": "{a} + {b}", "sub": "{a} - {b}", "mul": "{a} * {b}",
    "and": "{a} & {b}", "or": "{a} | {b}", "xor": "{a} ^ {b}",
    "sdiv": "{sb} == -1 ? -{a} : {b} ? {sa} / {sb} : 77", "udiv": "{b} ? {a} / {b} : 77",
    "srem": "{sb} == -1 ? 0 : {b} ? {sa} % {sb} : 77", "urem": "{b} ? {a} % {b} : 77",
    "shl": "{a} << {b} % {n}", "lshr": "{a} >> {b} % {n}", "ashr": "{sa} >> {b} % {n}",
    "rotl": "{a} << {b} % {n} | {a} >> -{b} % {n}", "rotr": "{a} >> {b} % {n} | {a} << -{b} % {n}",
    "smin": "{sa} < {sb} ? {a} : {b}", "smax": "{sa} > {sb} ? {a} : {b}",
    "umin": "{a} < {b} ? {a} : {b}", "umax": "{a} > {b} ? {a} : {b}",
    "abs": "{sa} < 0 ? -{a} : {a}", "ctpop": "__builtin_popcountll({a})",
    "ctlz": "{a} ? __builtin_clzll({a}) - 64 + {n} : {n}",
    "cttz": "{a} ? __builtin_ctzll({a}) : {n}", "bswap": "__builtin_bswap64({a}) >> (64 - {n})",
    "eq": "{a} == {b}", "ne": "{a} != {b}", "slt": "{sa} < {sb}", "sle": "{sa} <= {sb}",
    "ult": "{a} < {b}", "ule": "{a} <= {b}",
    "feq": "{fa} == {fb}", "fne": "{fa} != {fb}", "flt": "{fa} < {fb}", "fle": "{fa} <= {fb}",
    "sext": "{sa}", "zext": "{a}", "trunc": "{a}", "bitcast": "{a}",
    "fptosi": "(int64_t){fa}", "fptoui": "(word){fa}", "select": "{a} ? {b} : {c}",
}  # fmt: skip
_FLOAT_OPERATIONS = {
    "fadd": "{fa} + {fb}", "fsub": "{fa} - {fb}", "fmul": "{fa} * {fb}", "fdiv": "{fa} / {fb}",
    "fneg": "-{fa}", "fabs": "fabs({fa})", "fsqrt": "sqrt({fa})",
    "fmin": "fmin({fa}, {fb})", "fmax": "fmax({fa}, {fb})", "ffloor": "floor({fa})",
    "fceil": "ceil({fa})", "ftrunc": "trunc({fa})", "frint": "rint({fa})",
    "sitofp": "{sa}", "uitofp": "{a}", "fpext": "{fa}", "fptrunc": "{fa}",
}  # fmt: skip


class _Writer:
    def __init__(self, nest):
        self.nest, self.lines, self.names = nest, [], {}

    def define(self, value, text):
        assert value.type.bits in (1, 8, 16, 32, 64)
        self.names[value] = name = f"v{len(self.lines)}"
        self.lines.append(f"word {name} = (word)({text}) & {(1 << value.type.bits) - 1}ull;")
        return name

    def value(self, root):
        for value in walk([root], self.names.__contains__):
            assert value.op != "symbol", f"{value} is used where it is not defined"
            fields = {"n": value.args[0].type.bits} if value.args else {}
            for letter, arg in zip("abc", value.args, strict=False):
                name, spare = self.names[arg], 64 - arg.type.bits
                fields[letter], fields[f"f{letter}"] = name, f"f{arg.type.bits}({name})"
                fields[f"s{letter}"] = f"((int64_t)({name} << {spare}) >> {spare})"
            if value.op in _FLOAT_OPERATIONS:
                text = f"bits{value.type.bits}({_FLOAT_OPERATIONS[value.op]})"
            else:
                text = f"{value.bits}ull" if value.is_const else _OPERATIONS[value.op]
            self.define(value, text.format(**fields))
        return self.names[root]

    def place(self, access):
        """A pointer that is carried or loaded counts as the input that it equals, if any."""
        address = Poly.of(access.address)
        (base,) = (atom for atom in address.atoms if atom in self.nest.pointers)
        assert address.coefficient(base).constant == 1
        given = [each.value for each in self.nest.inputs if each.value in self.nest.pointers]
        if base in given:
            number = str(given.index(base) + 1)
        else:
            name = self.value(base)
            tests = (f"{name} == {self.names[x]} ? {i + 1} : " for i, x in enumerate(given))
            number = "".join(tests) + f"100 + {name} % 151"
        return f"{self.value(access.address)}, {access.value.type.bytes}, {number}"

    def body(self, body, how="0"):
        for each in body:
            guard = self.value(each.guard)
            match each:
                case Load():
                    loaded = f"load({self.place(each)}, {how})"
                    self.define(each.value, f"{guard} ? {loaded} : 0xDEADBEEFDEADBEEF")
                case Store():
                    arguments = f"{self.place(each)}, {self.value(each.value)}"
                    self.lines.append(f"if ({guard}) store({arguments});")
                case Require():
                    self.decline(f"{guard} && (int64_t){self.value(each.margin)} < 0")
                case Loop():
                    self.loop(each, guard)
            self.decline("declined")

    def decline(self, condition):
        self.lines.append(f"if ({condition}) return finish(0);")

    def loop(self, loop, guard):
        states = [self.define(each.result, self.value(each.init)) for each in loop.carried]
        count = None if loop.count is None else self.value(loop.count)
        outside = dict(self.names)
        for each in loop.carried:
            del self.names[each.result]
        counter = self.define(loop.counter, "0")
        self.lines.append(f"for (; {guard}; {counter}++) {{")
        for each, state in zip(loop.carried, states, strict=True):
            self.define(each.value, state)
        self.body(loop.body)
        for each, state in zip(loop.carried, states, strict=True):
            self.lines.append(f"{state} = {self.value(each.next)};")
        if count:
            self.lines.append(f"if ((int64_t){count} < 1) abort();")
            self.lines.append(f"if ({counter} + 1 == {count}) break;")
        self.lines.append(f"if ({self.value(loop.exit)}) break; }}")
        self.names = outside

    def launch(self):
        for index, each in enumerate(self.nest.inputs):
            type_ = each.value.type
            self.define(
                each.value, f"bits{type_.bits}(a{index})" if type_.is_float else f"a{index}"
            )
        self.body(self.nest.setup, "SETUP")
        for check in self.nest.checks:
            self.decline(f"!{self.value(check)}")
        self.body([self.nest.loop])
        for index, output in enumerate(self.nest.outputs):
            self.lines.append(f"out[{index}] = {self.value(output)};")
        return "\n".join([*self.lines, "return finish(1);"])


def _launcher(name, versions):
    """Its definition in C and its declaration in IR."""
    types = [each.value.type for each in versions[0].inputs]
    names = [{32: "float", 64: "double"}[t.bits] if t.is_float else None for t in types]
    parameters = [f"{each or 'word'} a{index}" for index, each in enumerate(names)]
    cases = "".join(
        f"if (version == {index}) {{\n{_Writer(nest).launch()} }}\n"
        for index, nest in enumerate(versions)
    )
    header = f"_Bool {name}({', '.join([*parameters, 'word *out'])})"
    declared = [each or str(type_) for each, type_ in zip(names, types, strict=True)]
    return (
        f"{header} {{ optimistic = version == 2;\n{cases} abort(); }}\n",
        f"declare zeroext i1 @{name}({', '.join([*declared, 'ptr'])})\n",
    )


def nests_in(text, function="kernel"):
    """The module, and the outermost sites that give a nest, each with it."""
    module = read_module(text)
    pending, found = find_sites(module, function), []
    while pending:
        site = pending.pop(0)
        try:
            found.append((site, nest_of(site)))
        except Unsupported:
            pending = site.children + pending
    return module, found


@dataclass(frozen=True)
class Run:
    output: tuple[int, bytes]
    launches: int
    refusals: int


def _native_object(text):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    text = re.sub(r'call void asm sideeffect "1: c.nop.*', "", text)
    text = re.sub(r"^target .*| dso_local", "", text, flags=re.MULTILINE)
    module = parse_module(text)
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(opt=0, reloc="pic", codemodel="small").emit_object(module)


def run_versions(text, folder, function="kernel", disabled=frozenset()):
    """What the program does with its own loops, and with each of `VERSIONS` of its nests."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler for this machine")
    module, found = nests_in(text, function)
    offloads, source, declarations = [], [Path(__file__).with_suffix(".c").read_text()], []
    for number, (site, nest) in enumerate(found):
        versions = [nest, *(normalize(nest, each, disabled) for each in (False, True))]
        definition, declaration = _launcher(f"launch{number}", versions)
        offloads.append(Offload(site, nest, f"launch{number}", number))
        source.append(definition)
        declarations.append(declaration)
    (folder / "nests.c").write_text("".join(source))
    (folder / "program.o").write_bytes(
        _native_object(splice(module, offloads, "".join(declarations)))
    )
    command = ["cc", "-w", "-ffp-contract=off", "nests.c", "program.o", "-lm", "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    return [_run(folder / "program", version) for version in range(-1, len(VERSIONS))]


def _run(program, version):
    environment = {"NEST_VERSION": str(version)}
    done = subprocess.run([program], env=environment, capture_output=True, timeout=60)
    counts = done.stderr.split()[-2:] if done.returncode >= 0 else (0, 0)
    return Run((done.returncode, done.stdout), *map(int, counts))
