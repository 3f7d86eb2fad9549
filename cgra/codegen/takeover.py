"""The host's side of a loop that it shares with the array, as lines of IR."""

import re
from collections.abc import Callable, Sequence

from cgra.codegen.lanes import assembled
from cgra.llvm.listing import LOCAL, split_list
from cgra.llvm.module import Instruction
from cgra.llvm.sites import Site

HEAD_UNROLL = 8


def incoming(phi: Instruction, block: str) -> str:
    """The text of the value that a phi takes from a block."""
    start = phi.text.index(phi.type.text, phi.text.index(" = phi ")) + len(phi.type.text)
    entries = split_list(phi.text, start)[0]
    pairs = (split_list(entry, entry.index("[") + 1)[0] for entry in entries if entry[0] == "[")
    return next(value for value, label in pairs if label == block)


def with_incoming(line: str, entries: Sequence[str]) -> str:
    end = line.rindex("]") + 1
    return ", ".join([line[:end], *entries]) + line[end:]


def rename(lines: list[str], instruction: Instruction, old: str, new: str) -> None:
    """In its line, which may have come to hold several."""
    lines[instruction.line] = re.sub(re.escape(old) + r"(?![-\w$.])", new, lines[instruction.line])


def pass_over(
    site: Site, block: str, outputs: list[str], lines: list[str], emit: Callable[[str], str]
) -> str:
    """Gives a loop's exits the outputs of its nest from a block, and that block's last line."""
    for phi in site.live_outs():
        entry = f"[ {assembled(phi.type, outputs, emit)}, {block} ]"
        lines[phi.line] = with_incoming(lines[phi.line], [entry])
    *others, last = site.flow.exits(site.loop)
    cases = " ".join(f"i32 {index}, label {label}" for index, label in enumerate(others))
    return f"switch i32 {outputs[0]}, label {last} [ {cases} ]" if others else f"br label {last}"


class Head:
    """A copy of a loop that runs its first iterations, and then goes on to `prefix`.long.

    It is unrolled so that a short run never pays for the counting.
    """

    def __init__(self, site: Site, prefix: str, iterations: int) -> None:
        self.site, self.prefix, self.iterations = site, prefix, iterations
        own = [*site.loop.blocks, *(x.name for x in site.instructions() if x.name)]
        self._names = {name: f"%{prefix}.h{number}" for number, name in enumerate(own)}

    def renamed(self, text: str) -> str:
        return LOCAL.sub(lambda found: self._names.get(found[0], found[0]), text)

    def lines(self, source: Sequence[str], entry: str, hint: str) -> list[str]:
        """`source` has the loop's lines, and `hint` is the metadata that unrolls it."""
        site, prefix, header = self.site, self.prefix, self.site.loop.header
        (preheader,), (latch,) = site.flow.entries(site.loop), site.flow.latches(site.loop)
        lines = []
        for label in site.loop.blocks:
            lines.append(f"{self.renamed(label)[1:]}:")
            if label == header:
                lines.append(
                    f"  %{prefix}.k = phi i64 [ 0, {entry} ], [ %{prefix}.k1, %{prefix}.next ]"
                )
            for instruction in site.owner.blocks[label].instructions:
                line = re.sub(r", !llvm\.loop !\d+", "", source[instruction.line])
                if instruction.op == "phi" and label == header:
                    line = line.replace(f", {preheader} ]", f", {entry} ]")
                    line = line.replace(f", {latch} ]", f", %{prefix}.next ]")
                elif instruction.op == "br":
                    line = re.sub(
                        rf"label {re.escape(header)}(?![-\w$.])", f"label %{prefix}.next", line
                    )
                lines.append(self.renamed(line))
        return [
            *lines,
            f"{prefix}.next:",
            f"  %{prefix}.k1 = add nuw i64 %{prefix}.k, 1",
            f"  %{prefix}.is = icmp eq i64 %{prefix}.k1, {self.iterations}",
            f"  br i1 %{prefix}.is, label %{prefix}.long, label {self.renamed(header)}"
            f", !llvm.loop {hint}",
        ]

    def leaving(self, phi: Instruction) -> list[str]:
        """The further entries of a phi in one of the loop's exits."""
        return [self.renamed(f"[ {incoming(phi, label)}, {label} ]") for label in phi.labels]
