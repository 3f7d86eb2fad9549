"""Reads a module as LLVM prints it. The text is trusted to be valid: LLVM has verified it.

An instruction that this reader does not know is kept, marked as not understood, so that only the
loops that hold it stay on the host.
"""

import re
from functools import partial

from cgra.frontend.listing import NAME
from cgra.ir.contents import read_contents
from cgra.ir.module import Block, Function, Global, Instruction, Module, Parameter
from cgra.ir.parser import Parser, TypeTable, UnknownSyntax

_LABEL = re.compile(f"({NAME}):")
_DEFINITION = re.compile(f"([%@!]{NAME}) = (.*)")
_CONTINUATIONS = ("    ", "  ]")


def read_module(text: str) -> Module:
    module = Module(text.split("\n"))
    types = TypeTable()
    variables: dict[str, str] = {}
    start = 0
    for number, line in enumerate(module.lines):
        if line.startswith("define "):
            start = number
        elif line == "}":
            name = re.findall(f"@({NAME})\\(", module.lines[start])[0].strip('"')
            parse = partial(_read_function, module, types)
            module.functions[name] = Function(name, range(start, number), parse)
        elif found := _DEFINITION.match(line):
            table = {"%": types.sources, "@": variables, "!": module.metadata}[line[0]]
            table[found[1]] = found[2]
    for name, definition in variables.items():
        if variable := _read_global(definition, types):
            module.globals[name] = variable
    return module


def _read_global(definition: str, types: TypeTable) -> Global | None:
    found = re.match(r"([\w() ]*?)\b(?:global|constant) ", definition)
    if not found:
        return None
    # Initialisers of tables can be megabytes long, and only a scalar's is of use.
    parser = Parser(definition[found.end() :][:2000], types)
    try:
        type_ = parser.type()
        is_defined = "extern" not in found[1]
        initial = parser.value(type_) if is_defined and type_.kind == "int" else None
    except UnknownSyntax:
        return None
    is_constant = found[0].endswith("constant ") and is_defined and "weak" not in found[1]
    return Global(type_, initial, is_defined, read_contents(parser, type_) if is_constant else None)


def _read_function(
    module: Module, types: TypeTable, function: Function
) -> tuple[list[Parameter], dict[str, Block]]:
    parameters = Parser(module.lines[function.lines.start], types).parameters()
    block = Block(f"%{sum(each.name[1:].isdigit() for each in parameters)}")
    blocks: dict[str, Block] = {}
    for number in function.lines[1:]:
        line = module.lines[number]
        if label := _LABEL.match(line):
            block = Block(f"%{label[1]}")
        elif line.startswith("  ") and not line.startswith(_CONTINUATIONS):
            end = number + 1
            while module.lines[end].startswith(_CONTINUATIONS) and "#dbg_" not in module.lines[end]:
                end += 1
            instruction = _read_instruction(" ".join(module.lines[number:end]).strip(), types)
            instruction.line, instruction.block = number, block.label
            blocks.setdefault(block.label, block).instructions.append(instruction)
    return parameters, blocks


def _read_instruction(text: str, types: TypeTable) -> Instruction:
    named = _DEFINITION.match(text)
    name, rest = (named[1], named[2]) if named else ("", text)
    try:
        instruction = Parser(rest, types).instruction()
    except UnknownSyntax:
        instruction = Instruction(re.sub(r"^\w*tail ", "", rest).split()[0], understood=False)
    instruction.name, instruction.text = name, text
    if instruction.op != "phi":
        instruction.labels = tuple(re.findall(f"label (%{NAME})", text))
    return instruction
