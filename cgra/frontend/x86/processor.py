"""The processor that a whole program finds when it asks: the first x86-64, with SSE2 and no more.

A program that picks its code by processor then picks the plainest, which translates best.
"""

import struct

from cgra.frontend.x86.machine import Machine
from cgra.frontend.x86.values import compare, const, select

QUESTIONS = ("CPUID", "XGETBV")
_SAVED_STATE = 3  # the registers of x87 and SSE
_VENDOR = struct.unpack("<3I", b"AuthcAMDenti")  # "AuthenticAMD" lies in ebx, edx and ecx
# By leaf, what eax, ebx, ecx and edx get. Leaf 1 has FPU, CX8, CMOV, MMX, FXSR, SSE and SSE2.
_LEAVES = {0: (1, *_VENDOR), 1: (0xF00, 0, 0, 0x0780_8101), 0x8000_0000: (0x8000_0000, 0, 0, 0)}


def identify(machine: Machine) -> None:
    """Execute one of the `QUESTIONS`."""
    if machine.instruction.mnemonic == "XGETBV":
        machine.set("RAX", const(_SAVED_STATE, 64))
        machine.set("RDX", const(0, 64))
        return
    leaf = machine.get("EAX")
    for index, register in enumerate(("RAX", "RBX", "RCX", "RDX")):
        answer = const(0, 64)
        for number, words in _LEAVES.items():
            answer = select(compare("eq", leaf, number), const(words[index], 64), answer)
        machine.set(register, answer)
