"""Damage to bytes, text and JSON.

Most changes keep a file nearly valid, as those reach furthest into a reader: a number becomes an
extreme one, or a word becomes another of its kind from the same file.
"""

import json
import re
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

Mutation = Callable[[bytes, Random], bytes]

_NUMBERS = (0, 1, 2, 3, -1, 7, 64, 65, 255, 4096, 1 << 16, 1 << 31, 1 << 32, 1 << 63, 1 << 64)
_ODD_WORDS = (
    *(b"", b"null", b"nan", b"inf", b"1e999", b"0.5", b"-0", b"0x", b"9" * 5000, b"x" * 5000),
    *(b'""', b"[]", b"{}", b"[[]]", b"~", b"..", b"/", b"\0", b"\xff", b"\\", b'"\\0"', b'"~\\0"'),
    *("é".encode(), "²".encode(), "٣".encode(), b'"\\ud800"', b"\r", b"\t", b"\n"),
)
_ODD_VALUES: tuple[Any, ...] = (None, True, 0.5, 1e308, "", "x", "\0", "a:²", [], {}, [[]], [None])
_TOKEN = re.compile(rb'"[^"\n]*"|[%@!#&*]?[-\w.]+|\S')


def mutate_bytes(data: bytes, random: Random) -> bytes:
    start = random.randrange(len(data) + 1)
    width = random.choice((1, 1, 2, 4, 8))
    match random.randrange(8):
        case 0:
            return data[:start]
        case 1:
            return data[:start] + data[start + width :]
        case 2:
            return data[:start] + random.randbytes(width) + data[start:]
    return overwrite(data, start, random)


def overwrite(data: bytes, start: int, random: Random) -> bytes:
    """Flip a bit or put an extreme number there, and keep the length."""
    if random.random() < 0.5:
        new = bytes(byte ^ 1 << random.randrange(8) for byte in data[start : start + 1])
    else:
        width = random.choice((1, 2, 4, 8))
        new = (random.choice(_NUMBERS) % (1 << 8 * width)).to_bytes(width, "little")
    return (data[:start] + new + data[start + len(new) :])[: len(data)]


def mutate_text(data: bytes, random: Random) -> bytes:
    kinds = (_swap_word, _change_number, _odd_word, _move_line, _nest, mutate_bytes)
    for mutation in random.choices(kinds, (8, 4, 3, 3, 1, 1), k=random.choice((1, 1, 1, 2, 4))):
        data = mutation(data, random)
    return data


def _replace_one(
    pattern: re.Pattern[bytes], data: bytes, random: Random, change: Callable[[bytes], bytes]
) -> bytes:
    if not (found := list(pattern.finditer(data))):
        return data
    chosen = random.choice(found)
    return data[: chosen.start()] + change(chosen[0]) + data[chosen.end() :]


def _swap_word(data: bytes, random: Random) -> bytes:
    def kind(word: bytes) -> bytes:
        return re.sub(rb"[A-Za-z]", b"a", re.sub(rb"\d", b"0", word[:2]))

    def alike(word: bytes) -> bytes:
        others: list[bytes] = [found for found in _TOKEN.findall(data) if kind(found) == kind(word)]
        return random.choice(others)

    return _replace_one(_TOKEN, data, random, alike)


def _change_number(data: bytes, random: Random) -> bytes:
    return _replace_one(
        re.compile(rb"\d+"), data, random, lambda _: b"%d" % random.choice(_NUMBERS)
    )


def _odd_word(data: bytes, random: Random) -> bytes:
    return _replace_one(_TOKEN, data, random, lambda _: random.choice(_ODD_WORDS))


def _nest(data: bytes, random: Random) -> bytes:
    opener, closer = random.choice(((b"[", b"]"), (b"{", b"}"), (b"{a: ", b"}"), (b"[1 x ", b"]")))
    depth = random.choice((1, 20, 2000))
    return _replace_one(_TOKEN, data, random, lambda word: opener * depth + word + closer * depth)


def _move_line(data: bytes, random: Random) -> bytes:
    """Take a line out, and put it back elsewhere none, one or two times."""
    lines = data.split(b"\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randrange(3)):
        lines.insert(random.randrange(len(lines) + 1), line)
    return b"\n".join(lines)


def mutate_json(data: bytes, random: Random) -> bytes:
    """Change, drop or repeat one value. All keys are as likely, however often they occur."""
    if random.random() < 0.1:
        return mutate_text(data, random)
    root = json.loads(data)
    places: dict[str, list[tuple[Any, Any]]] = {}
    for path, holder, key in _places(root, ""):
        places.setdefault(path, []).append((holder, key))
    alike = random.choice(list(places.values()))
    holder, key = random.choice(alike)
    match random.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.append(holder[key])
        case 2:
            other, its_key = random.choice(alike)
            holder[key] = other[its_key]
        case 3:
            holder[key] = random.choice(_ODD_VALUES)
        case _:
            holder[key] = random.choice(_NUMBERS if type(holder[key]) is int else _ODD_VALUES)
    return json.dumps(root).encode()


def _places(value: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            name = f"{path}.{key}" if isinstance(value, dict) else f"{path}[]"
            yield name, value, key
            yield from _places(inner, name)
