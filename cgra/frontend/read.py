"""Reads the user's files into one clean LLVM module for the host."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from cgra.arch.errors import InputError, blaming
from cgra.arch.symbols import is_copy_of, original_symbol
from cgra.frontend.calls import adapt_calls
from cgra.frontend.clean import clean_up
from cgra.frontend.float_environment import constrain, relax
from cgra.frontend.inputs import load_inputs
from cgra.frontend.limits import check_named_types
from cgra.frontend.load import parse_module
from cgra.frontend.mathematics import purify_mathematics
from cgra.frontend.names import resolve_function
from cgra.frontend.openmp import with_openmp
from cgra.frontend.retarget import family_of, retarget
from cgra.frontend.rust import with_rust
from cgra.frontend.signatures import infer_elements, read_signatures
from cgra.frontend.source import NOTE
from cgra.llvm.listing import NAME, Call, Listing

MEASURED = '"cgra-measured"'  # the attribute of the function that --function names
_TYPE_FIELDS = (
    "retainedNodes",
    "retainedTypes",
    "globals",
    "imports",
    "enums",
    "templateParams",
    "declaration",
    "containingType",
)
_LINKAGE = r"(?:private|internal|available_externally|linkonce(?:_odr)?|weak(?:_odr)?)"


@dataclass(frozen=True)
class Source:
    baseline: str  # the linked module, retargeted
    clean: str  # the same, in the shape that the loop analysis reads
    function: str | None  # the symbol of the measured function
    signatures: dict[str, Any]
    printed: tuple[str, ...] = ()  # each input as it was read, with the names of its variables
    notes: tuple[str, ...] = ()


def read_program(
    inputs: Sequence[Path],
    includes: Sequence[str | Path] = (),
    defines: Sequence[str] = (),
    function: str | None = None,
) -> Source:
    if not inputs:
        raise InputError("no input files")
    modules = load_inputs([Path(path) for path in inputs], includes, defines, function)
    return read_modules(modules, ", ".join(map(str, inputs)), function)


def read_modules(modules: Sequence[tuple[Path, str]], where: str, function: str | None) -> Source:
    """The program of these named texts, which messages call `where`."""
    paths, printed = zip(*modules, strict=True)
    listings = [Listing(text) for text in printed]
    defined = {name for listing in listings for name in _exported(listing)}
    families = [family_of(*pair) for pair in zip(listings, paths, strict=True)]
    for path, listing, family in zip(paths, listings, families, strict=True):
        with blaming(path):
            check_named_types(listing)
        retarget(listing, path, family)
        adapt_calls(listing, path, family, defined)
    linked = with_rust(with_openmp(link(paths, listings)))
    if not linked.definitions():
        raise InputError(f"{where}: no function is defined")
    purify_mathematics(linked)
    if function is not None:
        symbols = dict.fromkeys(
            original_symbol(definition.name) for definition in linked.definitions()
        )
        function = resolve_function(function, list(symbols), where)
        for definition in linked.definitions():
            if is_copy_of(definition.name, function):
                _keep_apart(linked, definition.header)
    signatures = read_signatures(linked)
    keep_only_line_tables(linked)
    baseline = constrain(str(parse_module(str(linked))))
    with blaming(f"{where}: LLVM cannot optimise it"):
        clean = relax(clean_up(baseline, function))
    notes = re.findall(f"^{NOTE}(.*)", "".join(printed), re.MULTILINE)
    infer_elements(signatures, Listing(clean))
    return Source(baseline, clean, function, signatures, printed, tuple(notes))


def _exported(listing: Listing) -> list[str]:
    """The functions and variables that a module defines for the others."""
    functions = [
        function.header.callee
        for function in listing.definitions()
        if not re.search(r"\b(private|internal|available_externally) ", function.header.before)
    ]
    variable = re.compile(rf"(@{NAME}) = (?!external|extern_weak|private|internal)")
    return functions + [match[1] for line in listing.top if (match := variable.match(line))]


def link(paths: Sequence[Path], listings: Sequence[Listing]) -> Listing:
    if len(listings) == 1:
        return listings[0]
    _check_definitions(paths, listings)
    context = llvm.create_context()
    linked, *others = (parse_module(str(listing), context) for listing in listings)
    for path, module in zip(paths[1:], others, strict=True):
        try:
            linked.link_in(module)
        except RuntimeError as error:
            raise InputError(f"{path}: cannot be linked: {str(error).strip()}") from None
    return Listing(str(linked))


def _check_definitions(paths: Sequence[Path], listings: Sequence[Listing]) -> None:
    """Refuse a function that is defined twice, or called with other types than it takes."""
    owners: dict[str, tuple[Path, str]] = {}
    for path, listing in zip(paths, listings, strict=True):
        for function in listing.definitions():
            if re.search(rf"\b{_LINKAGE} ", function.header.before):
                continue
            if function.name in owners:
                first = owners[function.name][0]
                raise InputError(f"{path}: {function.name} is already defined in {first}")
            owners[function.name] = (path, function.prototype())
    for path, listing in zip(paths, listings, strict=True):
        for function in listing.declarations():
            owner, prototype = owners.get(function.name, (path, function.prototype()))
            if "..." not in function.header.arguments and prototype != function.prototype():
                raise InputError(
                    f"{path}: {function.name} is declared as {function.prototype()}, but {owner} "
                    f"defines it as {prototype}; give both the same prototype and the same target"
                )


def _keep_apart(listing: Listing, header: Call) -> None:
    """The optimiser may assume nothing of a weak function: its calls and arguments all stay."""
    header.before = re.sub(rf"^define (?:{_LINKAGE} )?", "define weak ", header.before)
    kept = [name for name in listing.attributes_of(header) if "inline" not in name]
    listing.set_attributes(header, [*kept, "noinline", MEASURED])


def keep_only_line_tables(listing: Listing) -> None:
    """Drop all debug information but line tables.

    Types and variables have served for the signatures, and are most of a C++ module's text.
    """
    empty = listing.add_metadata("!DISubroutineType(types: !{})")
    lists = rf", ({'|'.join(_TYPE_FIELDS)}): !\d+"
    for key, node in listing.metadata.items():
        if re.match(r"distinct !DISubprogram\(", node):
            file = listing.fields(key).get("file", "null")
            node = re.sub(r"\bscope: !\d+", f"scope: {file}", node)
            node = re.sub(r"\btype: !\d+", f"type: {empty}", node)
            listing.metadata[key] = re.sub(lists, "", node)
        elif node.startswith("distinct !DICompileUnit("):
            node = node.replace("emissionKind: FullDebug", "emissionKind: LineTablesOnly")
            listing.metadata[key] = re.sub(lists, "", node)
    listing.top = [re.sub(r"(, !dbg !\d+)+$", "", line) for line in listing.top]
    for function in listing.declarations():
        function.header.before = re.sub(r"!dbg !\d+ ", "", function.header.before)
