"""The data layout that a bitcode file states, which LLVM's own reader replaces by today's.

The container is that of https://llvm.org/docs/BitCodeFormat.html. LLVM writes the layout near the
start of the module's block, before that defines any abbreviation, so none is read here.
"""

MAGIC, WRAPPER_MAGIC = b"BC\xc0\xde", b"\xde\xc0\x17\x0b"
_ENTER_BLOCK, _PLAIN_RECORD = 1, 3
_MODULE_BLOCK, _LAYOUT_RECORD = 8, 3


class _Bits:
    def __init__(self, content: bytes, start: int) -> None:
        self._content = content
        self.position = 8 * start

    def fixed(self, width: int) -> int:
        byte, shift = divmod(self.position, 8)
        self.position += width
        return int.from_bytes(self._content[byte : byte + 8], "little") >> shift & (1 << width) - 1

    def variable(self, width: int) -> int:
        """Chunks whose top bit says that another follows."""
        value, shift, more = 0, 0, 1
        while more:
            value |= self.fixed(width - 1) << shift
            shift, more = shift + width - 1, self.fixed(1)
        return value


def stated_layout(content: bytes) -> str:
    """The layout of a file that LLVM has read without complaint; empty if it states none."""
    start = int.from_bytes(content[8:12], "little") if content.startswith(WRAPPER_MAGIC) else 0
    bits, code_width = _Bits(content, start + len(MAGIC)), 2
    while (code := bits.fixed(code_width)) in (_ENTER_BLOCK, _PLAIN_RECORD):
        if code == _ENTER_BLOCK:
            block, inner_width = bits.variable(8), bits.variable(4)
            bits.position += -bits.position % 32
            words = bits.fixed(32)
            if block == _MODULE_BLOCK:
                code_width = inner_width
            else:
                bits.position += 32 * words
            continue
        record, length = bits.variable(6), bits.variable(6)
        operands = [bits.variable(6) for _ in range(min(length, len(content)))]
        if record == _LAYOUT_RECORD:
            return "".join(map(chr, operands))
    return ""
