"""The functions that the user names, and their signatures."""

from collections.abc import Sequence
from dataclasses import replace

from cgra.arch.errors import InputError
from cgra.frontend.names import resolve_function
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.signatures import Signature, recorded_signature


def choose_functions(
    image: Image, functions: Sequence[str], address: int | None, declared: dict[str, Signature]
) -> dict[int, Signature]:
    """The signature of each function to translate, by its address."""
    taken = {region.name for region in image.regions} | {defined.name for defined in image.symbols}
    spare = [prototype for name, prototype in declared.items() if name not in taken]
    entries: dict[int, str] = {}
    if address is not None:
        entry = image.entry(address)
        names = (*functions, *(prototype.name for prototype in spare), image.name_at(entry))
        entries[entry] = next(filter(None, names), f"function_{address:x}")
    for name in functions if address is None else ():
        symbol = _symbol(image, name)
        if (other := entries.setdefault(image.function(symbol), symbol)) != symbol:
            raise InputError(f"{image.path}: {other} and {symbol} are one function; name only one")
    named = {}
    for entry, name in entries.items():
        # The names need not match where one function meets one prototype that is no other's.
        signature = declared.get(name) or (spare[0] if len(spare) == len(entries) == 1 else None)
        signature = signature or recorded_signature(image, image.name_at(entry) or name, entry)
        if signature is None:
            raise InputError(
                f"{image.path}: no debug information gives the type of {name}; "
                "add its C prototype, as in --signature 'void f(int n, float *x)'"
            )
        if obstacle := signature.obstacle():
            raise InputError(
                f"{image.path}: {obstacle}; give a --signature of numbers and pointers "
                "that fill the same registers"
            )
        if signature.takes_list:
            raise InputError(f"{image.path}: {name} takes a va_list")
        if signature.is_variadic:
            raise InputError(f"{image.path}: {name} takes a variable number of arguments")
        named[entry] = replace(signature, name=name)
    return named


def _symbol(image: Image, name: str) -> str:
    """A C++ function may be named as in its source."""
    symbols = [symbol.name for symbol in image.symbols if symbol.kind == "FUNC"]
    mangled = [x for x in symbols if x.startswith("_Z") and name.split("::")[-1] in x]
    if name in symbols or not mangled:
        return name
    return resolve_function(name, list(dict.fromkeys(mangled)), str(image.path))
