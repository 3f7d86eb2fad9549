"""Each instruction, translated, against this processor on random and awkward values."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from translate.kit import assemble, link_translation, needs_x86, run

from cgra.frontend.x86.program import translate

pytestmark = needs_x86

TRIALS = 100
# The state is xmm0, xmm1, 16 bytes of memory, rax, rcx, rdx, and a byte for each condition.
BEFORE = (
    "movups xmm0, [rdi]; movups xmm1, [rdi+16]; mov rax, [rdi+48]; mov rcx, [rdi+56];"
    "mov rdx, [rdi+64]; cmp rdx, rcx"
)
AFTER = (
    "movups [rdi], xmm0; movups [rdi+16], xmm1; mov [rdi+48], rax; mov [rdi+56], rcx;"
    "mov [rdi+64], rdx; ret"
)
ALL_FLAGS = "o b e be s p l le a g ge"

INTEGER_LANES = """paddb paddw paddd paddq psubb psubw psubd psubq paddsb paddsw paddusb paddusw
psubsb psubsw psubusb psubusw pmullw pmulld pmulhw pmulhuw pmuludq pmuldq pmaddwd psadbw pavgb pavgw
pminub pminuw pminud pminsb pminsw pminsd pmaxub pmaxuw pmaxud pmaxsb pmaxsw pmaxsd pabsb pabsw
pabsd pcmpeqb pcmpeqw pcmpeqd pcmpeqq pcmpgtb pcmpgtw pcmpgtd pcmpgtq pand pandn por pxor packsswb
packssdw packuswb packusdw punpcklbw punpcklwd punpckldq punpcklqdq punpckhbw punpckhwd punpckhdq
punpckhqdq pshufb phaddw phaddd phsubw phsubd psllw pslld psllq psrlw psrld psrlq psraw psrad
pmovsxbw pmovsxbd pmovsxbq pmovsxwd pmovsxwq pmovsxdq pmovzxbw pmovzxbd pmovzxwd pmovzxdq pblendvb
blendvps blendvpd andps andnps orps xorps andpd andnpd orpd xorpd unpcklps unpckhps unpcklpd
unpckhpd movaps movapd movups movupd movdqa movdqu movss movsd movq movddup movshdup movsldup
cvtdq2ps cvtdq2pd pmaddubsw pmulhrsw psignb psignw psignd"""
ARITHMETIC = "add sub mul div sqrt min max cmpeq cmplt cmple cmpunord cmpneq cmpnlt cmpnle cmpord"
OTHER_FLOAT = """cvtss2sd cvtsd2ss cvtps2pd cvtpd2ps cvtps2dq cvttps2dq cvtpd2dq cvttpd2dq haddps
haddpd hsubps hsubpd addsubps addsubpd"""
FLOAT_LANES = [name + kind for name in ARITHMETIC.split() for kind in ("ss", "sd", "ps", "pd")]
FLOAT_LANES += OTHER_FLOAT.split()
WITH_IMMEDIATE = "pshufd pshuflw pshufhw shufps shufpd palignr pblendw blendps blendpd insertps"
SCALARS = {
    ALL_FLAGS: """add eax, ecx | add al, ch | sub rax, rcx | sub ax, 7 | cmp eax, ecx | cmp eax, -5
    | cmp byte ptr [rdi+32], cl | cmp ecx, 0x80000000 | adc rax, rcx | sbb eax, ecx | sbb eax, eax
    | neg eax | inc eax | dec rcx | add eax, -1 | and eax, ecx | or ah, cl | xor rax, rcx
    | test eax, eax | test cl, 1 | add [rdi+32], ecx | shl eax, 1 | sar rax, 1 | shr ax, 1
    | ucomiss xmm0, xmm1 | comisd xmm0, [rdi+32] | ucomisd xmm0, xmm0 | popcnt eax, ecx
    | ptest xmm0, xmm1 | shr dword ptr [rdi+32], 1 | sbb [rdi+32], al
    | dec word ptr [rdi+32] | neg qword ptr [rdi+32] | adc ah, 1""",
    "b e s": "shl eax, cl | shr rax, cl | sar eax, cl | shl rax, 32 | sar eax, 31 | shr rax, 8"
    "| shld rax, rdx, cl | shrd eax, edx, 5",
    "b o": "imul eax, ecx | imul rax, rcx, -77 | imul rcx | mul ecx | mul rcx | mul cl",
    "b": "rol eax, 7 | ror rax, cl | rol al, cl | rol ax, 8 | bt eax, ecx | bts rax, rcx"
    "| btr rax, 63 | btc eax, 3 | stc | cmc | rcl eax, 1 | rcr rax, 1",
    "e": "bsf rax, rcx | bsr rax, rcx | bsr eax, ecx | or ecx, 64; tzcnt eax, ecx",
    "": """cmovl eax, ecx | cmova rax, [rdi+32] | cmovne ax, cx | movsx eax, ch
    | and ecx, 1; pinsrb xmm0, [rdi+rcx*4+33], 2
    | lea r9, [rdi+48]; paddw xmm0, [r9-16]
    | movsxd rax, ecx
    | movzx eax, word ptr [rdi+33] | mov ah, cl | mov eax, eax | cdq | cqo | cdqe | cwde | not ecx
    | lea eax, [rax+rcx*4-9] | lea rax, [ecx+edx] | xchg eax, ecx | bswap eax | bswap rax
    | push rax; pop rcx | or ecx, 1; shr ecx, 1; inc ecx; cdq; idiv ecx
    | or rcx, 1; xor edx, edx; div rcx | shr rcx, 2; inc rcx; cqo; idiv rcx
    | or ecx, 256; movzx edx, dl; div ecx | cvtsi2ss xmm0, eax | cvtsi2sd xmm0, rax
    | cvttss2si eax, xmm1 | cvttsd2si rax, xmm1 | cvttsd2si eax, qword ptr [rdi+32]
    | cvtss2si rax, xmm1 | cvtsd2si eax, xmm1 | movd xmm0, eax | movd eax, xmm1 | movq xmm0, rax
    | movq rax, xmm1 | movhlps xmm0, xmm1 | movlhps xmm0, xmm0 | movhps xmm0, [rdi+32]
    | movlps [rdi+32], xmm1 | movhpd [rdi+32], xmm1 | movlpd xmm0, [rdi+32] | movd [rdi+32], xmm1
    | pmovmskb eax, xmm1 | movmskps eax, xmm1 | movmskpd eax, xmm1 | pinsrw xmm0, eax, 5
    | pinsrw xmm0, word ptr [rdi+32], 1 | pinsrb xmm0, eax, 9 | pinsrd xmm0, eax, 2
    | pinsrq xmm0, rax, 1 | pextrw eax, xmm1, 6 | pextrb byte ptr [rdi+32], xmm1, 3
    | pextrd eax, xmm1, 3 | pextrq rax, xmm1, 1 | extractps dword ptr [rdi+32], xmm1, 2
    | pslldq xmm0, 3 | psrldq xmm0, 8 | psrldq xmm0, 17 | psllw xmm0, 8 | psrlq xmm0, 32
    | psrad xmm0, 16 | psrad xmm0, 40 | pslld xmm0, 23 | psrlw xmm0, 16 | movntdq [rdi+32], xmm1
    | lea rsi, [rdi+32]; mov r8, rdi; mov ecx, 3; rep movsd; mov rdi, r8
    | mov r8, rdi; and ecx, 15; add rdi, 32; rep stosb; mov rdi, r8""",
}


def with_flags(text, flags):
    return ";".join(
        [text.strip(), *(f"set{x} [rdi+{72 + at}]" for at, x in enumerate(flags.split()))]
    )


def forms(name, tail=""):
    return [f"{name} xmm0, {source}{tail}" for source in ("xmm1", "xmm0", "[rdi+32]")]


GROUPS = {
    "scalar": [with_flags(x, flags) for flags, text in SCALARS.items() for x in text.split("|")],
    "integer": [x for name in INTEGER_LANES.split() for x in forms(name)],
    "shuffle": [x for name in WITH_IMMEDIATE.split() for x in forms(name, ", 0x9b")]
    + forms("palignr", ", 5"),
    "float": [x for name in FLOAT_LANES for x in forms(name)]
    + [f"round{x} xmm0, xmm1, {8 + at}" for at, x in enumerate(("ss", "sd", "ps", "pd"))],
}


BIT_MANIPULATION = """andn eax, ecx, edx | blsr rax, rcx | blsi eax, ecx | blsmsk eax, ecx
| bzhi rax, rcx, rdx | bextr eax, ecx, edx | shlx eax, ecx, edx | sarx rax, rcx, rdx
| shrx eax, [rdi+32], edx | rorx eax, ecx, 9 | mulx rax, rcx, [rdi+32] | lzcnt eax, ecx
| tzcnt rax, rcx"""
GROUPS["bmi2"] = [with_flags(each, "b e") for each in BIT_MANIPULATION.split("|")]


def random_state(random):
    """Words of every kind: noise, small and extreme integers, and ordinary and special floats."""
    specials = [0.0, -0.0, 0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan, 2.0**31, -(2.0**63), 1e-40]
    kinds = [
        lambda: random.bytes(8),
        lambda: random.integers(-2, 40, 1).tobytes(),
        lambda: random.choice([0, 1, 0x7F, 0x80, 0xFF], 8).astype("u1").tobytes(),
        lambda: random.choice([0, -1, -(2**31), 2**31 - 1, -5], 2).astype("i4").tobytes(),
        lambda: random.choice(specials, 2).astype("f4").tobytes(),
        lambda: random.choice(specials, 1).tobytes(),
        lambda: random.normal(0, 100, 2).astype("f4").tobytes(),
        lambda: random.normal(0, 100, 1).tobytes(),
    ]
    pool = [kinds[kind]() for kind in random.choice(random.choice(len(kinds), 2), 6)]
    return b"".join(pool[at] for at in random.integers(0, 6, 9)) + bytes(24)


def outcome(library, name, state):
    room = np.zeros(len(state) + 16, np.uint8)
    memory = room[-room.ctypes.data % 16 :][: len(state)]
    memory[:] = np.frombuffer(state, np.uint8)
    library[name](ctypes.c_void_p(memory.ctypes.data))
    return memory


def is_same_but_for_nans(wanted, found):
    def agrees(dtype):
        a, b = wanted.view(dtype), found.view(dtype)
        return np.repeat(np.isnan(a) & np.isnan(b), a.itemsize)

    return ((wanted == found) | agrees("f4") | agrees("f8")).all()


@pytest.mark.parametrize("group", GROUPS)
def test_instructions_do_what_the_processor_does(group, tmp_path):
    if group == "bmi2" and not llvm.get_host_cpu_features()["bmi2"]:
        pytest.skip("this processor has no BMI2")
    texts = {f"f{at}": text for at, text in enumerate(GROUPS[group])}
    path = assemble(tmp_path, {name: f"{BEFORE};{text};{AFTER}" for name, text in texts.items()})
    prototypes = "\n".join(f"void {name}(char *state);" for name in texts)
    translation = translate(path, list(texts), prototypes=[prototypes])
    run("gcc", "-shared", path, "-o", tmp_path / "original.so")
    link_translation(translation, tmp_path / "lifted.so", "-shared", level="-O0")
    original, lifted = (ctypes.CDLL(str(tmp_path / f"{x}.so")) for x in ("original", "lifted"))
    random = np.random.default_rng(0)
    states = [random_state(random) for _ in range(TRIALS)]
    is_same = is_same_but_for_nans if group == "float" else np.array_equal
    wrong = [
        text
        for name, text in texts.items()
        if not all(is_same(outcome(original, name, x), outcome(lifted, name, x)) for x in states)
    ]
    assert not wrong, "\n".join(wrong)
