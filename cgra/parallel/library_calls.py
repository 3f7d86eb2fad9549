"""Shows the loop analyses a module's calls of the math library as operations without effects."""

import re

from cgra.frontend.mathematics import PURE_FUNCTION
from cgra.llvm.listing import Listing, split_list
from cgra.nest.defined import FUNCTION_PREFIX

_CALL = re.compile(r"(.* call [^@]*?\b(float|double) )@(?:llvm\.(\w+)\.f(?:32|64)|(\w+))\((.*)")
_REMAINDER = re.compile(r"= frem (?:[a-z]+ )*?(float|double) ([^,]+), ([^,]+)")


def as_operations(text: str) -> str:
    """With every line in its place. It is for our reader only: the new names are not declared."""
    own = {function.name for function in Listing(text).definitions()}

    def changed(line: str) -> str:
        line = _REMAINDER.sub(r"= call \1 @llvm.fmod.f64(\1 \2, \1 \3)", line)
        if not (found := _CALL.fullmatch(line)) or found[4] in own:
            return line
        start, kind, intrinsic, plain, rest = found.groups()
        if plain and kind == "float" and not plain.endswith("f"):
            return line
        name = intrinsic or (plain[:-1] if kind == "float" else plain)
        is_pure = name == "fma" or PURE_FUNCTION.match(f"@{name}")
        is_uniform = all(x.startswith(f"{kind} ") for x in split_list(rest)[0])
        is_real = not name.startswith(("cabs", "carg", "__"))
        return (
            f"{start}@{FUNCTION_PREFIX}{name}({rest}"
            if is_pure and is_uniform and is_real
            else line
        )

    return "\n".join(changed(x) if " call " in x or " frem " in x else x for x in text.split("\n"))
