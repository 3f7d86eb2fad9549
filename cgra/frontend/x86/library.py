"""The types of imported functions, from glibc's own headers, which ziglang carries."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from cgra.frontend.toolchain import zig_folder
from cgra.frontend.x86.signatures import DOUBLE, LONG, CType, Signature, compile_c, probed_functions

_FOLDERS = ("x86-linux-gnu", "generic-glibc", "x86-linux-any", "any-linux-any")
_GLIBC_MINOR = 42
_OTHER_NAMES = re.compile(r"^__isoc\d\d_|^__(?=\w+_finite$)|_finite$|^__xpg_(?!strerror)")
_NO_RETURN = re.compile(
    r"abort|_?exit|_Exit|(quick|pthread|thrd)_exit|v?errx?|_?(sig)?longjmp|__longjmp_chk"
    r"|__(assert|assert_perror|stack_chk|chk|fortify)_fail|_Unwind_Resume"
    r"|__cxa_(throw.*|rethrow|bad_.*|pure_virtual|call_unexpected|call_terminate)"
    r"|_ZSt\d+(__throw_|__glibcxx_assert_fail|rethrow_exception).*|_ZSt9terminatev"
    r"|_gfortran_(stop|error_stop|runtime_error|os_error).*"
)


def never_returns(name: str) -> bool:
    return _NO_RETURN.fullmatch(name) is not None


def vector_form(name: str) -> tuple[str, int] | None:
    """The function that one of libmvec's applies to each lane, and the number of lanes."""
    found = re.fullmatch(r"_ZGV[bcd]N(\d+)v+_(\w+)", name)
    return (found[2], int(found[1])) if found and not found[2].startswith("sincos") else None


def fills_vectors(name: str) -> bool:
    """Whether its name shows that it passes more than the lowest word of a vector register."""
    return re.fullmatch(r"_ZGV[b-e][NM]\d.*|__\w+t[fc](\d|[sdt][if]2?)?|\w+f128", name) is not None


def returns_twice(name: str) -> bool:
    """Whether it may return again after its caller has gone on, in the same memory."""
    return re.fullmatch(r"_*(sig)?setjmp|vfork|getcontext", name) is not None


@cache
def library_signatures(names: tuple[str, ...]) -> dict[str, Signature]:
    """The signatures of those of the functions that the headers declare."""
    probes = {x: _OTHER_NAMES.sub("", x) for x in names if re.fullmatch(r"[A-Za-z_]\w*", x, re.A)}
    folders = [
        zig_folder() / "lib/include",
        *(zig_folder() / "lib/libc/include" / x for x in _FOLDERS),
    ]
    flags = ["-nostdinc", *(f"-isystem{folder}" for folder in folders), "-ferror-limit=0"]
    flags += ["-D_GNU_SOURCE", f"-D__GLIBC_MINOR__={_GLIBC_MINOR}"]
    flags += ["-include", str(Path(__file__).with_name("library.h"))]
    while probes:
        source = "".join(f"typeof({declared}) *probe_{x};\n" for x, declared in probes.items())
        elf, complaint = compile_c(source, "x86_64-linux-gnu", flags)
        if elf is not None:
            return {x.name: _in_registers(x) for x in probed_functions(elf, "probe_")}
        lines = {int(line) for line in re.findall(r"<stdin>:(\d+):\d+: error", complaint)}
        assert lines, complaint
        probes = dict(pair for line, pair in enumerate(probes.items(), 1) if line not in lines)
    return {}


def _in_registers(signature: Signature) -> Signature:
    """The signature with `ldiv_t`, `double complex` and their like as the words that they fill."""
    parameters = tuple(word for type_ in signature.parameters for word in _words(type_))
    result, *more = _words(signature.result) if signature.result else (None,)
    return replace(
        signature,
        result=result,
        more_results=tuple(filter(None, more)),
        parameters=parameters,
        names=(None,) * len(parameters),
    )


def _words(type_: CType) -> tuple[CType, ...]:
    if type_.kind != "other" or type_.bits > 128:
        return (type_,)
    if type_.name == "complex":
        return (DOUBLE, DOUBLE) if type_.bits == 128 else (type_,)
    # The library's small structures and unions hold only integers and pointers.
    is_integral = re.match("structure|union|.*__int128", type_.name)
    return (LONG,) * -(-type_.bits // 64) if is_integral else (type_,)
