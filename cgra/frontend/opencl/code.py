"""LLVM text that is written line by line, with fresh names."""

from dataclasses import dataclass, field


@dataclass
class Code:
    lines: list[str] = field(default_factory=list)
    count: int = 0

    def fresh(self, hint: str) -> str:
        self.count += 1
        return f"%{hint.lstrip('%')}.{self.count}"

    def add(self, *instructions: str) -> None:
        self.lines += [f"  {instruction}" for instruction in instructions]

    def value(self, instruction: str, hint: str = "cl") -> str:
        name = self.fresh(hint)
        self.add(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def enter(self, label: str) -> None:
        self.add(f"br label {label}")
        self.begin(label)
