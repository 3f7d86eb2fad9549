"""Gives types to the lines of a listing. They are trusted to be valid: LLVM has verified them.

An instruction that this reader does not know is kept, marked as not understood, so that only the
loops that hold it stay on the host.
"""

import re
from contextlib import suppress
from copy import copy
from functools import partial

from cgra.llvm import listing
from cgra.llvm.contents import read_contents
from cgra.llvm.listing import NAME, branch_targets
from cgra.llvm.module import Block, Function, Global, Instruction, Module, Parameter
from cgra.llvm.parser import Parser, TypeTable, UnknownSyntax

_DEFINITION = re.compile(f"([%@]{NAME}) = (.*)")


def read_module(text: str) -> Module:
    module = Module(listing.Listing(text), text.split("\n"))
    types, variables = read_top(module.listing)
    for function in module.listing.definitions():
        name = function.header.callee[1:].strip('"')
        module.functions[name] = Function(
            name, function.printed, partial(read_function, function, types)
        )
    for name, definition in variables.items():
        if variable := _read_global(definition, types):
            module.globals[name] = variable
    return module


def read_top(lines: listing.Listing) -> tuple[TypeTable, dict[str, str]]:
    """The named types, and the text that defines each variable or alias."""
    definitions = [found.groups() for found in map(_DEFINITION.match, lines.top) if found]
    types = TypeTable()
    types.sources = {name: source for name, source in definitions if name.startswith("%")}
    return types, {name: source for name, source in definitions if name.startswith("@")}


def _read_global(definition: str, types: TypeTable) -> Global | None:
    found = re.match(r"([\w() ]*?)\b(?:global|constant) ", definition)
    if not found:
        return None
    # Initialisers of tables can be megabytes long, and only short ones are of use.
    parser = Parser(definition[found.end() :][:2000], types)
    try:
        type_ = parser.type()
    except UnknownSyntax:
        return None
    is_defined, initial = "extern" not in found[1], None
    with suppress(UnknownSyntax):
        initial = copy(parser).value(type_) if is_defined else None
    is_constant = found[0].endswith("constant ") and is_defined and "weak" not in found[1]
    return Global(type_, initial, is_defined, read_contents(parser, type_) if is_constant else None)


def read_function(
    function: listing.Function, types: TypeTable, grammar: type[Parser] = Parser
) -> tuple[list[Parameter], dict[str, Block]]:
    parameters = Parser(str(function.header), types).parameters()
    unnamed_entry = f"%{sum(parameter.name[1:].isdigit() for parameter in parameters)}"
    blocks: dict[str, Block] = {}
    for label, indices in function.blocks().items():
        block = Block(unnamed_entry if label == "%" else label)
        blocks[block.label] = block
        for index in indices[label != "%" :]:
            instruction = _read_instruction(function.body[index].strip(), types, grammar)
            instruction.line, instruction.block = function.starts[index], block.label
            block.instructions.append(instruction)
    return parameters, blocks


def _read_instruction(text: str, types: TypeTable, grammar: type[Parser]) -> Instruction:
    named = _DEFINITION.match(text)
    name, rest = (named[1], named[2]) if named else ("", text)
    try:
        instruction = grammar(rest, types).instruction()
    except UnknownSyntax:
        instruction = Instruction(re.sub(r"^\w*tail ", "", rest).split()[0], understood=False)
    instruction.name, instruction.text = name, text
    if instruction.op != "phi":
        instruction.labels = tuple(branch_targets(text))
    return instruction
