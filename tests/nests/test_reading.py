"""Sites, refusals and splicing, on IR written out here."""

import llvmlite.binding as llvm
import pytest
from nests.forms import clean

from cgra.codegen.splice import Offload, splice
from cgra.lift.structure import nest_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.nest.tree import Unsupported

LOOP = """
declare void @log(i32)
define i32 @"a kernel"(ptr noalias readonly captures(none) %a, i64 %n) #0 {{
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds i32, ptr %a, i64 %i
  %x = load i32, ptr %at, align 4
  {instruction}
  %next = add nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  %last = phi i32 [ %x, %loop ]
  ret i32 %last
}}
attributes #0 = {{ nounwind nosync memory(argmem: read) }}
"""


def site_with(instruction=""):
    module = read_module(str(llvm.parse_assembly(LOOP.format(instruction=instruction))))
    return module, *find_sites(module, "a kernel")


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        ("call void @log(i32 %x)", "it calls log; only calls that can be inlined"),
        ("store volatile i32 0, ptr %at", "volatile or atomic"),
        ("%old = atomicrmw add ptr %at, i32 1 seq_cst", "the instruction `atomicrmw`"),
        ("%wide = zext i32 %x to i128", "it computes with i128"),
        ("%r = frem float 1.0, 2.0", "floating-point remainder"),
        ("%r = call double @llvm.fma.f64(double 1.0, double 2.0, double 3.0)", "no PE fuses"),
        ("%p = inttoptr i32 %x to ptr\n store i8 0, ptr %p", "has no single pointer"),
    ],
)
def test_refusals_say_why(instruction, reason):
    _, site = site_with(instruction)
    with pytest.raises(Unsupported, match=reason):
        nest_of(site)


def test_places_come_from_debug_information_or_from_blocks():
    (site,) = find_sites(read_module(clean("gemm")), "kernel")
    assert [site.location, site.children[0].location] == ["gemm.c:5", "gemm.c:6"]
    assert site_with()[1].location == "a kernel:%loop"


def test_without_a_function_all_loops_are_sites():
    functions = {site.function for site in find_sites(read_module(clean("gemm")), None)}
    assert functions == {"kernel", "main"}


def test_a_splice_is_valid_and_withdraws_broken_promises():
    module, site = site_with()
    nest = nest_of(site)
    assert [each.kind for each in nest.inputs] == ["private", "number"]
    text = splice(module, [Offload(site, nest, "go", 0)], "declare i1 @go(i64, i64, ptr)")
    spliced = llvm.parse_assembly(text)
    spliced.verify()
    function = spliced.get_function("a kernel")
    assert [bytes(each) for each in function.attributes] == [b"nounwind"]
    assert not list(next(iter(function.arguments)).attributes)
    assert text.count("c.nop") == 3
