"""Bit strings, packed from the low end of byte 0."""

from cgra.arch.errors import InputError


def width(value: int, signed: bool = False) -> int:
    if not signed or value == 0:
        return value.bit_length()
    return (~value if value < 0 else value).bit_length() + 1


class BitWriter:
    def __init__(self) -> None:
        self.value = 0
        self.length = 0

    def put(self, value: int, bits: int, name: str = "flag", signed: bool = False) -> None:
        if width(value, signed) > bits or (value < 0 and not signed):
            raise ValueError(f"{name} = {value} does not fit in {bits} bits")
        self.value |= (value & ((1 << bits) - 1)) << self.length
        self.length += bits

    def to_bytes(self) -> bytes:
        return self.value.to_bytes((self.length + 7) // 8, "little")


class BitReader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, bits: int, signed: bool = False) -> int:
        start, self.position = self.position, self.position + bits
        self.require(self.position <= 8 * len(self.data), "it ends too early")
        window = int.from_bytes(self.data[start // 8 : self.position // 8 + 1], "little")
        value = (window >> start % 8) & ((1 << bits) - 1)
        return value - (1 << bits) if signed and bits and value >> (bits - 1) else value

    def require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise InputError(f"bad configuration at bit {self.position}: {problem}")
