"""Rewrite what clang 14 to 18 printed and LLVM 22's parser no longer reads, line for line."""

import re

from cgra.llvm.listing import NAME, split_list

_CASTS = "zext|sext|fptrunc|fpext|uitofp|sitofp|fptoui|fptosi"
_BINARY = "and|or|mul|shl|lshr|ashr|udiv|sdiv|urem|srem|fadd|fsub|fmul|fdiv|frem|[if]cmp [a-z]+"
_FLAGS = r"(?: (?:nuw|nsw|exact|inbounds))*"
_REMOVED = re.compile(rf" (?:{_CASTS}|{_BINARY}|select|fneg){_FLAGS} \(")
_EXPRESSION = re.compile(
    rf"(?<= )(?:(?P<binary>{_BINARY}|add|sub|xor)|{_CASTS}|select|fneg|"
    rf"trunc|bitcast|ptrtoint|inttoptr|getelementptr){_FLAGS} \("
)


def upgrade(text: str) -> str:
    """Constant expressions that LLVM has dropped become instructions at the function's entry."""
    lines = text.split("\n")
    entry = None
    for number, line in enumerate(lines):
        lines[number] = line = re.sub(r", inrange (i\d+ )", r", \1", line)
        if line.startswith("define "):
            has_label = re.match(rf"{NAME}:", "".join(lines[number + 1 : number + 2]))
            entry = number + bool(has_label)
        elif line.startswith("}"):
            entry = None
        elif entry is not None and _REMOVED.search(line):
            if "@llvm.dbg." in line:
                lines[number] = ""
                continue
            lines[number], instructions = _lift(line, f"%constant.{number}")
            lines[entry] = " ".join([lines[entry].split(";")[0].rstrip(), *instructions])
    return "\n".join(lines)


def _lift(line: str, stem: str) -> tuple[str, list[str]]:
    instructions: list[str] = []
    # From the right, so that each has no other inside it by the time that its turn comes.
    for match in reversed(list(_EXPRESSION.finditer(line))):
        operands, end = split_list(line, match.end())
        if match["binary"] and operands:
            operands[-1] = operands[-1].split()[-1]  # an instruction states the type only once
        name = f"{stem}.{len(instructions)}"
        instructions.append(f"{name} = {match[0][:-1]}{', '.join(operands)}")
        line = line[: match.start()] + name + line[end + 1 :]
    return line, instructions
