"""Names, comments and constants as C text that means what they did, whatever they hold."""

import re
import struct
from collections.abc import Container
from fractions import Fraction
from itertools import count

import numpy as np

# Keywords up to C23, and what the compiler, <stdint.h>, <stddef.h> and <stdbool.h> define.
_RESERVED = re.compile(
    r"""alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|defined|do
    |double|else|enum|extern|false|float|for|goto|if|inline|int|linux|long|nullptr|offsetof
    |register|restrict|return|short|signed|sizeof|static|static_assert|struct|switch|thread_local
    |true|typedef|typeof|typeof_unqual|union|unix|unsigned|void|volatile|while|NULL
    |(u?int\w*|size|ptrdiff|wchar|max_align|__\w+)_t
    |(U?INT\w*|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)
    |_[A-Y]\w*|__[A-Z]\w*|__\w+__|__(builtin|atomic|sync|has|glibc|attr|stub)_\w*
    |__(asm|attribute|const|inline|restrict|signed|typeof|volatile|alignof|real|imag|complex
    |thread|int128|float80|float128|fp16|bf16|auto_type|linux|unix|amd64|x86_64|k8|wur|nonnull)""",
    re.VERBOSE,
)
_ESCAPES = {7: r"\a", 8: r"\b", 9: r"\t", 10: r"\n", 12: r"\f", 13: r"\r", 34: r"\"", 92: r"\\"}
_CHARACTERS = [
    _ESCAPES.get(code, chr(code) if 32 <= code < 127 else f"\\{code:03o}") for code in range(256)
]
# By width: the bits of the exponent, and the suffixes of a literal and of a built-in function.
_FORMATS = {
    16: (5, "f16", "f16"),
    32: (8, "f", "f"),
    64: (11, "", ""),
    80: (15, "L", "l"),
    128: (15, "Q", "f128"),
}


def is_identifier(name: str) -> bool:
    """Whether a file can declare it."""
    return name.isascii() and name.isidentifier() and not _RESERVED.fullmatch(name)


def identifier(name: str, taken: Container[str] = ()) -> str:
    """The nearest to a name that a file can declare, and that is not taken."""
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_") or "v"
    if stem[0].isdigit():
        stem = f"v{stem}"
    if not is_identifier(stem):
        stem += "_"
    joint = "_" if stem[-1].isdigit() else ""
    candidates = (f"{stem}{joint}{number}" if number > 1 else stem for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def comment(text: str) -> str:
    """On one line. Nothing in the text can end it, nest in it or reorder it on the screen."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain) + " */"


def string_literal(contents: bytes | str) -> str:
    """C adds a zero byte to the contents."""
    raw = contents.encode(errors="surrogateescape") if isinstance(contents, str) else contents
    text = "".join(map(_CHARACTERS.__getitem__, raw))
    # The first alternative steps over an escaped backslash, which starts no escape.
    text = re.sub(r"(\\\\)|\\000(?![0-9])", lambda match: match[1] or r"\0", text)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", text) + '"'  # no trigraphs


def integer_literal(value: int, bits: int = 32, signed: bool = True, as_hex: bool = False) -> str:
    """A value modulo 2**bits, in that type, or as an `int` if that is narrower."""
    value %= 1 << bits
    if signed and value >> bits - 1:
        value -= 1 << bits
    if bits > 64:
        name = "__int128" if signed else "unsigned __int128"
        if abs(value) < 1 << 63:
            return f"({name}){value}"
        high, low = divmod(value % (1 << 128), 1 << 64)
        return f"({name})((unsigned __int128){high:#x}u << 64 | {low:#x}u)"
    if bits in (32, 64) and value == -1 << bits - 1:
        return f"INT{bits}_MIN"
    is_long = bits > 32 and abs(value) < 1 << 32
    suffix = "u" * (not signed and bits >= 32) + "l" * is_long
    return f"{value:#x}{suffix}" if as_hex else f"{value}{suffix}"


def float_literal(pattern: int, bits: int) -> str:
    """The number that has this bit pattern in the format of this width."""
    exponent_bits, suffix, function_suffix = _FORMATS[bits]
    stored = bits - 1 - exponent_bits
    precision = stored - (bits == 80)  # the x87 stores the leading one
    sign = "-" * (pattern >> bits - 1)
    exponent, fraction = pattern >> stored & (1 << exponent_bits) - 1, pattern % (1 << precision)
    if exponent == (1 << exponent_bits) - 1:
        if not fraction:
            return f"{sign}__builtin_inf{function_suffix}()"
        is_quiet, payload = divmod(fraction, 1 << precision - 1)
        name = f"__builtin_{'nan' if is_quiet else 'nans'}{function_suffix}"
        return f'{sign}{name}("{hex(payload) if payload else ""}")'
    if bits == 32:
        return str(np.uint32(pattern).view(np.float32)) + suffix
    if bits == 64:
        return repr(struct.unpack("<d", pattern.to_bytes(8, "little"))[0])
    mantissa = fraction | (exponent > 0) << precision
    power = max(exponent, 1) - (1 << exponent_bits - 1) + 1 - precision
    value = mantissa * Fraction(2) ** power
    if value < 1 << 53 and Fraction(repr(float(value))) == value:
        return f"{sign}{float(value)!r}{suffix}"
    return f"{sign}{mantissa:#x}p{power}{suffix}"
