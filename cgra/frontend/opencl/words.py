"""Short vectors that are only moved, such as pixels, as integers.

For a processor without vectors, LLVM would load, choose and store them lane by lane.
"""

import re

import networkx as nx

from cgra.llvm.listing import NAME
from cgra.llvm.module import Function, Instruction
from cgra.llvm.reader import read_module

_WORD_BYTES = (2, 4, 8)


def move_as_words(text: str) -> str:
    lines = text.split("\n")
    for function in read_module(text).functions.values():
        for web in _webs(function):
            if all(map(_only_moves, web)):
                for instruction in web:
                    lines[instruction.line] = f"  {_retyped(instruction)}"
    return "\n".join(lines)


def _webs(function: Function) -> list[set[Instruction]]:
    """The instructions that hand short vectors to each other."""
    graph: nx.Graph[Instruction] = nx.Graph()
    for name, definition in function.definitions.items():
        if definition.type.kind == "vector" and definition.type.stored_bytes in _WORD_BYTES:
            graph.add_edges_from((definition, user) for user in function.users.get(name, ()))
    parameters = {
        parameter.name for parameter in function.parameters if parameter.type.kind == "vector"
    }
    webs = nx.connected_components(graph)
    return [web for web in webs if all(parameters.isdisjoint(member.mentions) for member in web)]


def _only_moves(instruction: Instruction) -> bool:
    if instruction.op == "select":
        return instruction.operands[0].type.kind != "vector" and not instruction.flags
    return instruction.op in ("load", "store", "phi") and not instruction.flags


def _retyped(instruction: Instruction) -> str:
    vector = (instruction.operands[0] if instruction.op == "store" else instruction).type
    word = f"i{8 * vector.stored_bytes}"
    constant = rf"<\w+ [^x][^>]*>|splat \([^)]*\)|(?P<type>{re.escape(vector.text)})|\(.*\)|%{NAME}"

    def change(found: re.Match[str]) -> str:
        if found["type"]:
            return word
        return found[0] if found[0][0] in "(%" else f"bitcast ({vector.text} {found[0]} to {word})"

    return re.sub(constant, change, instruction.text)
