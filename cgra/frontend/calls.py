"""Make a foreign module's calls follow the host's convention and reach the host's C library."""

import re
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.translated import adapt_translation
from cgra.llvm.listing import NAME, Call, Function, Listing, is_translated, unquote

_V_FUNCTION = re.compile(r"@(__)?v(f|s|sn|as|d|w|fw|sw)?(printf|scanf)(_chk)?$|@v(err|warn)x?$")
_RENAMES = (
    (r'"\\01_(\w+?)(?:\$\w+)?"', r"\1"),  # Apple's versioned names
    (r"__isoc(?:99|23)_(\w+)", r"\1"),
    (
        r"(fopen|freopen|tmpfile|fseeko|ftello|f[gs]etpos|open(?:at)?|creat|lseek|mmap|pread|pwrite"
        r"|fcntl|f?truncate|mko?stemp|readdir|posix_fadvise|[gs]etrlimit)64",
        r"\1",
    ),
    (r"__(open(?:at)?)(?:64)?_2|_IO_(getc|putc)", r"\1\2"),
    (r"__(std(?:in|out|err))p", r"\1"),
    (r"__error", "__errno_location"),
    (r"__(exp|exp2|log|log2|log10|pow|a?sinh?|a?cosh?|atan2|sqrt|fmod|hypot)(f?)_finite", r"\1\2"),
    # These get the versions in the runtime that fit any C library's jmp_buf.
    (r"_?_?(?:sig)?setjmp", "__cgra_setjmp"),
    (r"_?(?:sig)?longjmp|__longjmp_chk", "__cgra_longjmp"),
)
_X86_RENAMES = ((r"(?:__)?([fl]?x?stat|fstatat|strerror_r)(?:64)?", r"__cgra_x86_\1"),)
# Their structures or constants differ from processor to processor.
_STATE = (
    r"@((get|set|swap)context|fe[gs]et(round|env|exceptflag)|fe(clear|raise|test|hold)except"
    r"|feupdateenv)\b"
)
_BY_PROCESSOR = rf"{_STATE}|@(__)?[fl]?x?stat(at)?(64)?\b"
_UNPORTABLE = {
    "x86": rf"{_STATE}|@(syscall|__fxstatat(64)?)\b",
    "arm": _BY_PROCESSOR,
    "apple": rf"{_BY_PROCESSOR}|@(open|openat|mmap|syscall)\b|@_ZNK?St3__1\d+(basic_|ios_base)",
}
# A va_list that says that no argument is left in registers reads them all from consecutive
# words, which is where the host's va_start puts them.
_VA_LIST_BYTES = {"x86": 24, "arm": 32}
_VA_POINTER_OFFSET = {"x86": 8, "arm": 0}
_VA_REGISTERS_USED = {"x86": (0, 304 << 32 | 48), "arm": (24, 0)}


def adapt_calls(listing: Listing, path: Path, family: str, defined: set[str]) -> None:
    """Adapt a module's calls to the host.

    `defined` names what any input defines; every other function is the library's.
    """
    has_own_lists = family == "x86" and any(map(is_translated, listing.metadata.values()))
    if has_own_lists:
        _rename(listing, adapt_translation(listing, path, defined, _UNPORTABLE[family]))
    _rename_library(listing, path, family, defined)
    if family in _VA_LIST_BYTES and not has_own_lists:
        _adapt_variadic(listing, path, family, defined)
    if family == "x86":
        _unpack_complex(listing, defined)
    if family != "riscv":
        _extend_integers(listing)


def _rename_library(listing: Listing, path: Path, family: str, defined: set[str]) -> None:
    external = [function.header.callee for function in listing.declarations()]
    external += [line.split(" = ")[0] for line in listing.top if " = external " in line]
    renames = {}
    for name in external:
        if name in defined:
            continue
        if family in _UNPORTABLE and re.match(_UNPORTABLE[family], name.replace('"\\01_', "")):
            raise InputError(
                f"{path}: {unquote(name[1:])} uses structures or constants that differ between "
                "systems; pass the source instead of its IR"
            )
        for pattern, replacement in (*_RENAMES, *_X86_RENAMES * (family == "x86")):
            if match := re.fullmatch(pattern, name[1:]):
                renames[name] = "@" + match.expand(replacement)
        if family == "arm" and (match := re.fullmatch(r"@(open(?:at)?)(64)?", name)):
            renames[name] = f"@__cgra_aarch64_{match[1]}"  # four of its flags have other bits
    _rename(listing, renames)


def _rename(listing: Listing, renames: dict[str, str]) -> None:
    if not renames:
        return

    def rename(line: str) -> str:
        return re.sub(rf'"[^"]*"|@{NAME}', lambda match: renames.get(match[0], match[0]), line)

    listing.top = [rename(line) for line in listing.top]
    for function in listing.definitions():
        function.body = [rename(line) for line in function.body]
    for old, new in renames.items():
        if declaration := listing.functions.pop(old, None):
            declaration.header.callee = new
            listing.functions.setdefault(new, declaration)


def _adapt_variadic(listing: Listing, path: Path, family: str, defined: set[str]) -> None:
    offset = _VA_POINTER_OFFSET[family]
    field, registers_used = _VA_REGISTERS_USED[family]
    for function in listing.definitions():
        for index, call in reversed(list(function.calls())):
            name = f"%cgra.va.{index}"
            last = _operand(call.arguments[-1]) if call.arguments else ""
            pointer = f"  {name} = getelementptr i8, ptr {last}, i64 {offset}"
            if call.callee.startswith("@llvm.va_start"):
                call.arguments = [f"ptr {name}"]
                function.body[index : index + 1] = [
                    pointer,
                    str(call),
                    f"  {name}.used = getelementptr i8, ptr {last}, i64 {field}",
                    f"  store i64 {registers_used}, ptr {name}.used",
                ]
            elif call.callee.startswith("@llvm.va_copy"):
                whole = f"[{_VA_LIST_BYTES[family] // 8} x i64]"
                function.body[index : index + 1] = [
                    f"  {name} = load {whole}, ptr {last}",
                    f"  store {whole} {name}, ptr {_operand(call.arguments[0])}",
                ]
            elif _V_FUNCTION.match(call.callee) and call.callee not in defined:
                call.arguments[-1] = f"ptr {name}.next"
                load = f"  {name}.next = load ptr, ptr {name}"
                function.body[index : index + 1] = [pointer, load, str(call)]
            else:
                _check_variadic(listing, path, function, call)


def _check_variadic(listing: Listing, path: Path, function: Function, call: Call) -> None:
    signature = re.search(r"\((.*)\.\.\.\) $", call.before)
    extra = call.arguments[signature[1].count(",") :] if signature else []
    if any(re.match(r"<|\[\d+ x float|ptr .*\bbyval\(", argument) for argument in extra):
        raise InputError(
            f"{path}: {listing.place(function, str(call))}: a structure or vector is passed "
            f"through the `...` of {call.callee[1:]}; pass the source instead of its IR"
        )


def _operand(argument: str) -> str:
    match = re.search(rf"getelementptr .*|[%@]{NAME}$", argument)
    return match[0] if match else argument.split()[-1]


def _unpack_complex(listing: Listing, defined: set[str]) -> None:
    """Wrap library functions that return a complex float.

    x86-64 returns a complex float as a vector, where the host's library returns a pair.
    """
    pair, vector = "{ float, float }", "<2 x float>"
    for function in listing.declarations():
        header = function.header
        name = header.callee
        if name in defined or name.startswith("@llvm.") or not header.before.endswith(f"{vector} "):
            continue
        types = [
            vector if vector in argument else argument.split()[0] for argument in header.arguments
        ]
        parameters = ", ".join(f"{type_} %p{number}" for number, type_ in enumerate(types))
        wrapper = f"{name}.packed"
        for caller in listing.definitions():
            caller.body = [line.replace(f"{name}(", f"{wrapper}(") for line in caller.body]
        header.before = f"declare {pair} "
        listing.add_functions(
            f"define internal {vector} {wrapper}({parameters}) {{\n"
            f"  %both = call {pair} {name}({parameters})\n"
            f"  %real = extractvalue {pair} %both, 0\n"
            f"  %imaginary = extractvalue {pair} %both, 1\n"
            f"  %half = insertelement {vector} poison, float %real, i32 0\n"
            f"  %whole = insertelement {vector} %half, float %imaginary, i32 1\n"
            f"  ret {vector} %whole\n"
            "}\n"
        )


def _extend_integers(listing: Listing) -> None:
    """Mark 32-bit arguments and results signext.

    RISC-V passes 32-bit integers sign-extended, and its C library relies on that.
    """

    def extend_result(text: str) -> str:
        if re.search("signext|zeroext", text):
            return text
        return re.sub(r"(?<!\()\bi32 (\(.*\) )?$", r"signext \g<0>", text)

    def extend(call: Call) -> None:
        if not call.callee.startswith("@llvm."):
            call.before = extend_result(call.before)
            call.arguments = [
                re.sub(r"^i32\b(?!.*(signext|zeroext))", "i32 signext", argument)
                for argument in call.arguments
            ]

    for function in listing.functions.values():
        extend(function.header)
        for index, call in function.calls():
            extend(call)
            function.body[index] = str(call)
