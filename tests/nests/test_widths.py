"""Every instruction and intrinsic that is read, at every width, against the same IR run natively.

Each loop's nest is executed twice: as a launcher, which is how the host computes, and as the
operations that instruction selection gives PEs and controllers.
"""

import ctypes
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from nests.width_cases import FLOATS, float_loop, integer_loop, operands

from cgra.codegen.launcher import launcher_text
from cgra.frontend.load import parse_module
from cgra.lift.intrinsics import intrinsic_name
from cgra.lift.lanes import PURE_INTRINSICS
from cgra.lift.memory import MEMORY_INTRINSICS
from cgra.lift.structure import nest_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.nest.select import ANY, Selector
from cgra.nest.tree import Load
from cgra.nest.value import I64, symbol, walk
from cgra.sim.chip.vector_ops import OPERATIONS

LOOPS = [(integer_loop, bits) for bits in range(1, 65)] + [(float_loop, bits) for bits in FLOATS]


def parsed(text):
    """With the library's functions declared, as LLVM declares intrinsics by itself."""
    calls = re.findall(r"call (\w+) @(\w+)\((.*)\)", text)
    heads = {
        f"declare {result} @{name}({re.sub(r' %v[0-9]+', '', args)})"
        for result, name, args in calls
    }
    return parse_module("\n".join([text, *sorted(heads)]))


def run_natively(module, *arguments):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    with llvm.create_mcjit_compiler(module, machine) as engine:
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(arguments))
        prototype(engine.get_function_address("kernel"))(*arguments)


def run_as_launcher(nest, inputs):
    text = launcher_text("kernel", list(inputs), symbol(I64, "output"), [nest.loop])
    run_natively(parsed(text.replace("define internal", "define")), *inputs.values(), 0)


def run_selected(nest, inputs, memory, rows):
    """All iterations at once. A load gives a whole word, so what lies above its value is noise."""
    selector = Selector(lambda value: value.op == "symbol", lambda value: (leaf(value), ANY))
    leaves, words = {}, {}

    def leaf(value):
        return leaves.setdefault(value, symbol(I64, value.name))

    def computed(value):
        root = selector.word(value)
        for word in walk([root], words.__contains__):
            if word.is_const:
                words[word] = np.full(rows, word.signed)
                continue
            words[word] = OPERATIONS[word.op](*(words[arg] for arg in word.args)).astype(np.int64)
            low, high = selector.range(word)
            assert low <= words[word].min() and words[word].max() <= high, word
        return words[root]

    words[leaf(nest.loop.counter)] = np.arange(rows)
    words |= {leaf(value): np.full(rows, number) for value, number in inputs.items()}
    for access in nest.loop.body:
        places = (computed(access.address) - memory.ctypes.data)[:, None] + np.arange(8)
        if isinstance(access, Load):
            words[leaf(access.value)] = memory[places].view(np.int64)[:, 0]
        else:
            acts, size = computed(access.guard) != 0, access.value.type.bytes
            stored = computed(access.value).view(np.uint8).reshape(rows, 8)
            memory[places[acts, :size]] = stored[acts, :size]


@pytest.mark.parametrize(("make_loop", "bits"), LOOPS)
def test_operations_agree_with_native_code(make_loop, bits):
    loop, given = make_loop(bits), operands(bits)
    module, rows = parsed(loop.text()), len(given)
    (site,) = find_sites(read_module(str(module)))
    nest = nest_of(site)

    memory = np.append(given, np.zeros(rows * len(loop.labels) + 1, np.uint64))
    results = memory[given.size : -1].reshape(rows, -1)
    arguments = {"%in": memory.ctypes.data, "%out": results.ctypes.data, "%rows": rows}
    inputs = {each.value: arguments[each.value.name] for each in nest.inputs}
    run_natively(module, *arguments.values())
    expected = results.copy()
    assert expected.any()
    for name, run in (
        ("launcher", lambda: run_as_launcher(nest, inputs)),
        ("array", lambda: run_selected(nest, inputs, memory.view(np.uint8), rows)),
    ):
        results[:] = 0
        with np.errstate(all="ignore"):
            run()
        wrong = {
            loop.labels[slot]: f"row {row}: {results[row, slot]:#x}, not {expected[row, slot]:#x}"
            for row, slot in zip(*np.nonzero(results != expected), strict=True)
            if loop.labels[slot] != "spare"
        }
        assert not wrong, name


def test_every_intrinsic_that_is_read_has_a_case():
    text = "".join(make_loop(bits).text() for make_loop, bits in LOOPS if bits in FLOATS)
    tested = {intrinsic_name(callee) for callee in re.findall(r"call [^@]*@([\w.]+)", text)}
    # A machine's own operations are no intrinsics of LLVM's: tests/operations has them.
    assert tested == (PURE_INTRINSICS | MEMORY_INTRINSICS) - {"defined"}
