"""Calls of the C library's math functions, as the optimiser should see them."""

import re

from cgra.llvm.listing import Listing


def _intrinsic_names() -> dict[str, tuple[str, str, int]]:
    unary = ("sqrt", "fabs", "floor", "ceil", "trunc", "round", "roundeven", "rint", "nearbyint")
    table = {name: (name, 1) for name in unary}
    table |= {"fmin": ("minnum", 2), "fmax": ("maxnum", 2), "copysign": ("copysign", 2)}
    table["fma"] = ("fma", 3)
    return {
        f"@{name}{suffix}": (f"@llvm.{intrinsic}.f{bits}", kind, operands)
        for name, (intrinsic, operands) in table.items()
        for suffix, kind, bits in (("", "double", 64), ("f", "float", 32))
    }


_INTRINSICS = _intrinsic_names()
PURE_FUNCTION = re.compile(
    r"@(a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|fmod|erfc?|l?l(rint|round)"
    r"|c(abs|arg|exp)|ldexp|fdim|remainder|tgamma|__(mul|div)[sd]c3)[fl]?$"
)


def purify_mathematics(listing: Listing) -> None:
    """The host's libm never sets errno, so it is pure, and its simple functions are operations."""
    library = {function.header.callee for function in listing.declarations()}
    for function in listing.definitions():
        for index, call in function.calls():
            if call.callee not in library or " invoke " in call.before:
                continue
            if call.callee in _INTRINSICS:
                intrinsic, kind, operands = _INTRINSICS[call.callee]
                types = [
                    call.before.split()[-1],
                    *(argument.split()[0] for argument in call.arguments),
                ]
                if types != [kind] * (operands + 1):
                    continue
                listing.add_functions(f"declare {kind} {intrinsic}({', '.join(types[1:])})")
                call.callee = intrinsic
            elif not PURE_FUNCTION.match(call.callee):
                continue
            listing.set_attributes(call, ("nounwind", "willreturn", "memory(none)"))
            function.body[index] = str(call)


_SINCOS = """define internal void @cgra.{name}({kind} %x, ptr %sine, ptr %cosine) alwaysinline {{
  %s = call {kind} @llvm.sin.f{bits}({kind} %x)
  store {kind} %s, ptr %sine
  %c = call {kind} @llvm.cos.f{bits}({kind} %x)
  store {kind} %c, ptr %cosine
  ret void
}}"""


def split_sincos(listing: Listing) -> None:
    """gcc joins a sine and a cosine into one call, which gives both through memory."""
    for name, kind, bits in (("sincos", "double", 64), ("sincosf", "float", 32)):
        function = listing.functions.get(f"@{name}")
        if function and not function.body and function.prototype() == f"void ({kind}, ptr, ptr)":
            for caller in listing.definitions():
                for index, call in caller.calls():
                    if call.callee == f"@{name}":
                        call.callee = f"@cgra.{name}"
                        caller.body[index] = str(call)
            listing.add_functions(_SINCOS.format(name=name, kind=kind, bits=bits))
