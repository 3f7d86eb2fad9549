"""Damaged files, files as people save them, and files that pass a limit."""

import io
import json
import zipfile

import numpy as np
import pytest

from apps.fuzz_readers.formats import seal, unseal
from apps.fuzz_readers.readers import READERS, Reader, Verdict, Workshop
from cgra.arch.errors import InputError
from cgra.commands import compile as compile_command
from cgra.frontend.read import read_program

# Each of the slow ones starts LLVM, or runs a program six times.
FILES = dict.fromkeys(READERS, 30) | {"ir": 8, "bitcode": 4, "package": 12}


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("readers"))


def refusal(workshop, reader, data):
    verdict = workshop.attempt(reader, data.encode() if isinstance(data, str) else data)
    assert verdict.fault is None and verdict.refusal, verdict
    return verdict.refusal


@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_file_is_read_or_refused(workshop, reader):
    assert workshop.attempt(reader, workshop.samples(reader)[0]) == Verdict()
    verdicts = [workshop.attempt(reader, workshop.damaged(reader, n)) for n in range(FILES[reader])]
    assert [each for each in verdicts if each.fault] == []
    assert any(each.refusal for each in verdicts)


@pytest.mark.parametrize(
    ("error", "fault"),
    [(KeyError("x"), "KeyError at"), (InputError("bad"), "a message without the file's name")],
)
def test_the_fuzzer_notices_a_fault(workshop, monkeypatch, error, fault):
    def read(path):
        raise error

    monkeypatch.setitem(READERS, "faulty", Reader(".txt", lambda _: [], None, read))
    assert workshop.attempt("faulty", b"").fault.startswith(fault)


@pytest.mark.parametrize("reader", ["ir", "dot", "mapping", "machine", "study"])
def test_text_may_be_utf_16_with_any_line_ending(workshop, reader):
    text = workshop.samples(reader)[-1].decode()
    assert workshop.attempt(reader, text.replace("\n", "\r").encode("utf-16")) == Verdict()


def named_types(levels, body):
    lines = [f"%t{n + 1} = type {body.replace('T', f'%t{n}')}" for n in range(levels)]
    return "\n".join(["%t0 = type { i8 }", *lines, f"@g = external global %t{levels}"])


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        ("ir", f"\n@g = external global {'[1 x ' * 101}i8{']' * 101}", ":2: a type or constant n"),
        ("ir", "@g = external global " + "[1 x\n" * 101 + "i8" + "]\n" * 101, "limit of 100"),
        ("ir", "declare i16385 @f()", ":1: a type has 16385 bits, more than the limit of 16,384"),
        ("ir", "declare <99999999 x i8> @f()", ":1: a type has 99999999 lanes"),
        ("ir", named_types(100, "{ T }"), "%t100: a type or constant nests deeper"),
        ("ir", named_types(20, "{ T, T }"), "%t20 has more than the limit of 1,000,000 fields"),
        ("dot", f"digraph {{ {' '.join(map(str, range(20_001)))} }}", "limit of 20,000 nodes"),
        ("dot", f"digraph {{ node [{' '.join(map(str, range(257)))}] }}", "limit of 256 default"),
        ("dot", 'digraph { x [op=load, inputs=1, stream="size=3"] }', "x: stream size must be"),
        ("dot", 'digraph { x [op=load, inputs=1, stream="size=4 base=128"] }', "0 to 127, not 128"),
        ("mapping", '{"schema": 1, "kernels": [], "schema": 1}', "duplicate key 'schema'"),
        ("mapping", "[" * 100_000, "recursion limit"),
        ("machine", 'extends: "~\\0"', "no file can have this name"),
        ("machine", "x" * 1000 + ": {" + "y" * 1000 + ": ~}", "xxx ... yyy"),
        ("study", ALIASES, "limit of 100,000 values"),
        ("coefficients", ALIASES, "limit of 100,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_a_limit_or_a_range_is_named(workshop, reader, text, message):
    assert message in refusal(workshop, reader, text)


def test_the_deepest_types_that_are_allowed_compile(workshop):
    text = f"""{named_types(99, "{ T }")}
@table = global [64 x %t99] zeroinitializer
define void @f(i8 %n) {{
  br label %loop
loop:
  %i = phi i8 [0, %0], [%next, %loop]
  %place = getelementptr %t99, ptr @table, i8 %i
  store i8 %i, ptr %place
  %next = add i8 %i, 1
  %done = icmp eq i8 %next, %n
  br i1 %done, label %end, label %loop
end:
  ret void
}}"""
    assert workshop.attempt("ir", text.encode()) == Verdict()


def test_names_that_resemble_wide_types_are_none(workshop):
    text = '@i99999 = global [6 x i8] c"i99999" ; i99999\n'
    text += "define i8 @f(i8 %a.i99999) {\ni99999:\n ret i8 %a.i99999\n}"
    assert workshop.attempt("ir", text.encode()) == Verdict()


def test_an_error_deep_in_headers_is_shown(tmp_path):
    (tmp_path / "app.c").write_text('#include "app.c"')
    with pytest.raises(InputError, match="#include nested too deeply"):
        read_program([tmp_path / "app.c"])


def test_a_mappings_stream_is_checked(workshop):
    document = json.loads(workshop.samples("mapping")[0])
    document["kernels"][0]["graph"]["nodes"][0]["stream"]["shift"] = 8
    assert "stream shift must be from 0 to 7" in refusal(workshop, "mapping", json.dumps(document))


def test_debug_types_that_hold_themselves_or_that_numpy_lacks(tmp_path):
    source = tmp_path / "app.cpp"
    source.write_text(
        "struct Base { int a; }; struct Mixed : Base { float b; };\n"
        'extern "C" void f(Mixed *m, __int128 *wide, long double *longer, Base *base) {}'
    )
    parameters = read_program([source]).signatures["f"]["parameters"]
    assert [each["dtype"] for each in parameters] == [None, None, None, "int32"]

    (tmp_path / "app.ll").write_text("""
define void @f(ptr %a, ptr %b, ptr %c) !dbg !2 { ret void }
!llvm.dbg.cu = !{!0}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1)
!1 = !DIFile(filename: "a.c", directory: "")
!2 = distinct !DISubprogram(name: "f", type: !3, unit: !0, spFlags: DISPFlagDefinition)
!3 = !DISubroutineType(types: !{null, !4, !5, !6})
!4 = !DIDerivedType(tag: DW_TAG_typedef, name: "t", baseType: !4)
!5 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !5)
!6 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !7)
!7 = !DICompositeType(tag: DW_TAG_structure_type, name: "s", elements: !{!8})
!8 = !DIDerivedType(tag: DW_TAG_member, baseType: !7)
""")
    parameters = read_program([tmp_path / "app.ll"]).signatures["f"]["parameters"]
    assert [each["c_type"][:3] for each in parameters] == ["t", "...", "s *"]


def archive_of(*members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, bits in members:
            archive.writestr(name, bits)
    return content.getvalue()


def test_an_array_cannot_ask_for_more_memory_than_its_file_holds(workshop):
    header = io.BytesIO()
    fields = {"descr": "<i4", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, fields)
    data = archive_of(("values.npy", header.getvalue()))
    assert "values is shorter than its shape" in refusal(workshop, "npz", data)

    data = bytearray(data)
    size_at = data.rindex(b"PK\1\2") + 24
    data[size_at : size_at + 4] = (3 << 30).to_bytes(4, "little")
    assert "unpacked, they pass the limit of 2 GiB" in refusal(workshop, "npz", data)


def test_an_array_that_is_given_twice_is_named(workshop):
    np.save(number := io.BytesIO(), 1)
    data = archive_of(("n.npy", number.getvalue()), ("n", number.getvalue()))
    assert "duplicate key 'n'" in refusal(workshop, "npz", data)


def test_a_damaged_executable_behind_a_good_checksum(workshop):
    manifest, blobs = unseal(workshop.samples("package")[0])
    entry = json.loads(manifest)["host"]["offset"] + 24
    data = seal(manifest, blobs[:entry] + bytes(8) + blobs[entry + 8 :])
    assert "damaged: its entry point is not code" in refusal(workshop, "package", data)


def test_a_point_that_no_run_could_give_is_measured_again(workshop):
    point = json.loads(workshop.samples("point")[0])
    for figures in None, point["figures"] | {"speedup": 0}:
        assert "measured again" in refusal(
            workshop, "point", json.dumps(point | {"figures": figures})
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rtl"], "--rtl: nothing runs without --run"),
        (["--", "300"], "no program takes these arguments without --run"),
        (["-I", ""], "-I: its value is empty"),
        (["--run", "--allow="], "need a path, and one is empty"),
        (["--run", "--output", "scale.c"], "scale.c: cannot write: it is also an input"),
    ],
)
def test_flags_that_would_be_ignored_or_do_harm(workshop, flags, message, monkeypatch, capfd):
    monkeypatch.chdir(workshop.folder)
    assert compile_command.main(["scale.c", "--arch=16pe", *flags]) == 2
    assert message in capfd.readouterr().err
