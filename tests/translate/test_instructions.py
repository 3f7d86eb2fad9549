"""Each instruction, translated, against this processor on random and awkward values."""

import ctypes
import re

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


# For AVX the state goes on with ymm0 to ymm2, and 32 more bytes of memory.
AVX_BEFORE = "vmovups ymm0, [rdi+96]; vmovups ymm1, [rdi+128]; vmovups ymm2, [rdi+160]"
AVX_AFTER = "vmovups [rdi+96], ymm0; vmovups [rdi+160], ymm2; vzeroupper"
MEMORY = "[rdi+192]"
ONE_SOURCE = r"pabs|pmov|mov|cvt(t?p|dq)|sqrtp"
NOT_AS_IN_SSE = r"p?blendv|movs[sd]$|movq|cvtt?pd2"
AVX_OTHERS = """vpsllvd V0, V1, S | vpsllvq V0, V1, S | vpsrlvd V0, V1, S | vpsrlvq V0, V1, S
| vpsravd V0, V1, S | vpblendvb V0, V1, S, V0 | vblendvps V0, V1, S, V0 | vblendvpd V0, V1, S, V0
| vpcmpgtd V0, V1, V2; vblendvps V0, V1, S, V0 | vpblendd V0, V1, S, 0x9b | vpermilps V0, V1, S
| vpermilpd V0, V1, S | vpermilps V0, S, 0x9b | vpermilpd V0, S, 0x9 | vpermd ymm0, ymm1, Y
| vpermps ymm0, ymm1, Y | vpermq ymm0, Y, 0x9c | vpermpd ymm0, Y, 0x1b | vpalignr V0, V1, S, 5
| vperm2i128 ymm0, ymm1, Y, 0x21 | vperm2f128 ymm0, ymm1, Y, 0x83 | vinserti128 ymm0, ymm1, X, 1
| vinsertf128 ymm0, ymm1, X, 0 | vextracti128 X, ymm1, 1 | vextractf128 X, ymm1, 0
| vpbroadcastb V0, X | vpbroadcastw V0, X | vpbroadcastd V0, X | vpbroadcastq V0, X
| vbroadcastss V0, X | vbroadcastsd ymm0, X | vbroadcastf128 ymm0, M | vbroadcasti128 ymm0, M
| vmovups S, V1 | vmovdqu S, V1 | vmovdqa S, V1 | vmovapd S, V1 | vmovntps M, V1 | vlddqu V0, M
| vmovntdq M, V1 | vmovss xmm0, xmm1, xmm2 | vmovsd xmm0, xmm1, xmm2 | vmovss xmm0, M
| vmovsd xmm0, M | vmovss M, xmm1 | vmovsd M, xmm1 | vmovq xmm0, X | vmovq M, xmm1 | vmovd xmm0, M
| vmovd M, xmm1 | vmovd xmm0, eax | vmovd eax, xmm1 | vmovq xmm0, rax | vmovq rax, xmm1
| vmovlps xmm0, xmm1, M | vmovhps xmm0, xmm1, M | vmovlpd M, xmm1 | vmovhpd M, xmm1
| vmovhlps xmm0, xmm1, xmm2 | vmovlhps xmm0, xmm1, xmm2 | vpmovmskb eax, V1 | vmovmskps eax, V1
| vmovmskpd eax, V1 | vpinsrb xmm0, xmm1, eax, 9 | vpinsrb xmm0, xmm1, byte ptr M, 9
| vpinsrw xmm0, xmm1, eax, 5 | vpinsrw xmm0, xmm1, word ptr M, 1 | vpinsrd xmm0, xmm1, eax, 2
| vpinsrd xmm0, xmm1, dword ptr M, 3 | vpinsrq xmm0, xmm1, rax, 1 | vpextrb eax, xmm1, 11
| vpextrb byte ptr M, xmm1, 3 | vpextrw eax, xmm1, 6 | vpextrw word ptr M, xmm1, 6
| vpextrd eax, xmm1, 3 | vpextrd dword ptr M, xmm1, 1 | vpextrq rax, xmm1, 1
| vpextrq qword ptr M, xmm1, 1 | vextractps eax, xmm1, 1 | vextractps dword ptr M, xmm1, 2
| vpslldq V0, V1, 3 | vpsrldq V0, V1, 8 | vpsllw V0, V1, 8 | vpsrlq V0, V1, 32 | vpsrad V0, V1, 40
| vpsrlw V0, V1, 8 | vpslld V0, V1, 23 | vpsraw V0, V1, 200 | vzeroupper | vzeroall
| addps xmm1, xmm1; por xmm0, xmm2 | vcvtsi2ss xmm0, xmm1, eax | vcvtsi2sd xmm0, xmm1, rax
| vcvtsi2ss xmm0, xmm1, qword ptr M | vcvtsi2sd xmm0, xmm1, dword ptr M | vcvttss2si eax, X
| vcvttsd2si rax, X | vcvtss2si rax, X | vcvtsd2si eax, X | movbe eax, M | movbe M, rcx
| vmaskmovps V0, V1, M | vmaskmovpd V0, V1, M | vpmaskmovd V0, V1, M | vpmaskmovq V0, V1, M
| vmaskmovps M, V1, V2 | vmaskmovpd M, V1, V2 | vpmaskmovd M, V1, V2 | vpmaskmovq M, V1, V2
| vpxor xmm1, xmm1, xmm1; xor r8d, r8d; vpmaskmovd V0, V1, [r8]; vmaskmovps [r8], V1, V2
| vmovups [rsp-40], V0; vpmaskmovd [rsp-40], V1, V2; vmaskmovpd V0, V2, [rsp-40]"""
AVX_FLOATS = """vcvtpd2ps xmm0, V1 | vcvtpd2dq xmm0, V1 | vcvttpd2dq xmm0, V1
| vcvtpd2ps xmm0, ymmword ptr M | vcvttpd2dq xmm0, xmmword ptr M | vroundps V0, S, 9
| vroundpd V0, S, 10 | vroundss xmm0, xmm1, X, 11 | vroundsd xmm0, xmm1, X, 4 | vcvtph2ps V0, X
| vcvtps2ph xmm0, V1, 4; vcvtph2ps V0, xmm0 | vcvtdq2ps V1, V1; vcvtps2ph M, V1, 0"""
AVX_FLAGS = """vptest V1, S | vtestps V1, S | vtestpd V1, S | vucomiss xmm1, X | vcomiss xmm1, X
| vucomisd xmm1, X | vcomisd xmm1, X | vucomisd xmm1, xmm1"""
# The indices are from -2 to 1.
GATHERS = [
    f"vpsrad ymm1, ymm1, 30; {'vpmovsxdq ymm1, xmm1;' * (index == 'q')} {mask}"
    f"v{name.replace('_', index)} {data}mm0, [rdi+{at}mm1*{scale}+208], {data}mm2"
    for names, scale, shapes in (
        ("pgather_d gather_ps", 4, "dxx dyy qxx qxy"),
        ("pgather_q gather_pd", 8, "dxx dyx qxx qyy"),
    )
    for name in names.split()
    for index, data, at in shapes.split()
    for mask in ("", "vxorps xmm2, xmm2, xmm2; vcmpeqps ymm2, ymm2, ymm2;")
]


def avx_forms(texts):
    """V is either size of register. S is a source of that size, and X and Y of one size."""
    found = []
    for text in texts.split("|") if isinstance(texts, str) else texts:
        for size, is_memory in (("xmm", False), ("xmm", True), ("ymm", False), ("ymm", True)):
            sources = {"S": f"{size}2", "X": "xmm2", "Y": "ymm2"}
            names = dict.fromkeys(sources, MEMORY) if is_memory else sources
            table = str.maketrans(names | {"V": size, "M": MEMORY})
            found.append(f"{AVX_BEFORE}; {text.strip().translate(table)}; {AVX_AFTER}")
    return list(dict.fromkeys(found))


def as_avx(name, tail=""):
    """The form that an SSE instruction has in AVX."""
    if re.match(r"pmov|cvt(dq|ps)2pd|ps(ll|rl|ra)", name):
        return f"v{name} V0, {'V1, ' * name.startswith('ps')}X"
    if re.match(rf"{ONE_SOURCE}|pshuf[dlh]", name):
        return f"v{name} V0, S{tail}"
    is_narrow = name == "insertps" or (name[0] != "p" and name.endswith(("ss", "sd")))
    return f"v{name} xmm0, xmm1, X{tail}" if is_narrow else f"v{name} V0, V1, S{tail}"


FUSED = [
    f"f{kind}{order}{shape}"
    for kind in ("madd", "msub", "nmadd", "nmsub", "maddsub", "msubadd")
    for order in (132, 213, 231)
    for shape in ("ps", "pd", "ss", "sd")[: 4 if len(kind) < 6 else 2]
]
AVX_GROUPS = {
    "avx integer": avx_forms(
        [as_avx(x) for x in INTEGER_LANES.split() if not re.match(NOT_AS_IN_SSE, x)]
        + [as_avx(name, ", 0x9b") for name in WITH_IMMEDIATE.split()]
    ),
    "avx others": avx_forms(AVX_OTHERS)
    + avx_forms(GATHERS)
    + [with_flags(text, ALL_FLAGS) for text in avx_forms(AVX_FLAGS)],
    "avx float": avx_forms([as_avx(x) for x in FLOAT_LANES if not re.match(NOT_AS_IN_SSE, x)])
    + avx_forms(AVX_FLOATS)
    + avx_forms([f"vcmpps xmm0, xmm1, xmm2, {predicate}" for predicate in range(32)])
    + avx_forms([f"vcmpsd xmm0, xmm1, M, {predicate}" for predicate in range(8, 32)]),
    "avx fused float": avx_forms([as_avx(name) for name in FUSED]),
}
GROUPS |= AVX_GROUPS
NEEDS = {"bmi2": ["bmi2"]} | {name: ["avx2", "fma", "f16c", "movbe"] for name in AVX_GROUPS}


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
    words = [pool[at] for at in random.integers(0, 6, 25)]
    return b"".join([*words[:9], bytes(24), *words[9:]])


def outcome(library, name, state):
    room = np.zeros(len(state) + 32, np.uint8)
    memory = room[-room.ctypes.data % 32 :][: len(state)]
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
    if missing := [x for x in NEEDS.get(group, ()) if not llvm.get_host_cpu_features()[x]]:
        pytest.skip(f"this processor has no {missing[0]}")
    texts = {f"f{at}": text for at, text in enumerate(GROUPS[group])}
    path = assemble(tmp_path, {name: f"{BEFORE};{text};{AFTER}" for name, text in texts.items()})
    prototypes = "\n".join(f"void {name}(char *state);" for name in texts)
    translation = translate(path, list(texts), prototypes=[prototypes])
    run("gcc", "-shared", path, "-o", tmp_path / "original.so")
    link_translation(translation, tmp_path / "lifted.so", "-shared", level="-O0")
    original, lifted = (ctypes.CDLL(str(tmp_path / f"{x}.so")) for x in ("original", "lifted"))
    random = np.random.default_rng(0)
    states = [random_state(random) for _ in range(TRIALS)]
    is_same = is_same_but_for_nans if "float" in group else np.array_equal
    wrong = [
        text
        for name, text in texts.items()
        if not all(is_same(outcome(original, name, x), outcome(lifted, name, x)) for x in states)
    ]
    assert not wrong, "\n".join(wrong)


def test_an_estimate_of_a_reciprocal_becomes_the_exact_value(tmp_path):
    body = "vrcpps ymm0, [rdi]; vmovups [rdi], ymm0; rsqrtps xmm0, [rdi+32]; movups [rdi+32], xmm0"
    path = assemble(tmp_path, {"f": f"{body}; ret"})
    translation = translate(path, ["f"], prototypes=["void f(float *x);"])
    library = ctypes.CDLL(str(link_translation(translation, tmp_path / "lifted.so", "-shared")))
    x = np.arange(1, 13, dtype="f4")
    found = outcome(library, "f", x.tobytes()).view("f4")
    assert np.array_equal(found, 1 / np.concatenate([x[:8], np.sqrt(x[8:])]))
