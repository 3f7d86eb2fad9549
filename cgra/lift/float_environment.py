"""A nest and the floating-point environment: the array rounds to nearest and raises no flags."""

from functools import lru_cache

from cgra.frontend.float_environment import FloatEnvironment
from cgra.llvm.module import Instruction, Module
from cgra.llvm.sites import Site
from cgra.nest.build import op
from cgra.nest.tree import Command, Statement, Unsupported
from cgra.nest.value import FALSE, I32, symbol

OTHER_MODE = "the rounding mode is not to nearest, and the array has no other"
_TO_NEAREST = 1  # as FLT_ROUNDS counts
_MOVES = ("load", "store", "phi", "select", "bitcast", "fneg", "freeze", "shufflevector")
_ON_SIGNS = ("llvm.fabs.", "llvm.copysign.")


@lru_cache(maxsize=1)
def environment_of(module: Module) -> FloatEnvironment:
    return FloatEnvironment.of("\n".join(module.lines))


def environment_check(site: Site) -> list[Statement]:
    """What its launcher must do first. Raises `Unsupported` if the nest can never be launched."""
    if not any(map(_computes_floats, site.instructions())):
        return []
    environment = environment_of(site.module)
    if environment.reads_flags:
        raise Unsupported(
            f"the program reads floating-point exception flags with {environment.reads_flags}, "
            "and the array raises none"
        )
    if not environment.sets_mode:
        return []
    mode = symbol(I32, "rounding")
    decline = Command("return", (FALSE,), guard=op("ne", mode, _TO_NEAREST))
    return [Command("@llvm.get.rounding", value=mode), decline]


def _computes_floats(instruction: Instruction) -> bool:
    if ".constrained." in instruction.text:
        return True
    if instruction.op in _MOVES or instruction.callee.startswith(_ON_SIGNS):
        return False
    types = (instruction.type, *(operand.type for operand in instruction.operands))
    return any(type_.element.kind == "float" for type_ in types)
