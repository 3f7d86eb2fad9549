"""Which modules a program takes, and whose definition a name means, as a linker settles them."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cgra.frontend.modules import Module
from cgra.frontend.names import source_name
from cgra.frontend.source import NOTE
from cgra.frontend.symbols import Symbols, renamed, with_linkage
from cgra.llvm.listing import Listing

Choice = Callable[[str, Sequence[Module]], Module]


def select(
    modules: Sequence[Module],
    roots: Iterable[str],
    choose: Choice = lambda symbol, candidates: candidates[0],
) -> list[Module]:
    """Those that must be linked, and those that define what is needed, in their first order.

    As with lld, an archive also serves the files that come after it.
    """
    modules = _with_private_names(_distinct(modules))
    offers = defaultdict[str, list[Module]](list)
    for module in modules:
        for symbol in module.symbols.defined if module.is_optional else ():
            offers[symbol].append(module)
    taken, defined, needed = set[Module](), set[str](), deque(roots)

    def take(module: Module) -> None:
        taken.add(module)
        defined.update(module.symbols.defined)
        needed.extend(module.symbols.needed)

    for module in modules:
        if not module.is_optional:
            take(module)
    while needed:
        if (symbol := needed.popleft()) not in defined and symbol in offers:
            take(choose(symbol, offers[symbol]))
    return [module for module in modules if module in taken]


def defined_in(modules: Iterable[Module]) -> list[str]:
    return [symbol for module in modules for symbol in module.symbols.defined]


def symbols_named(function: str | None, known: Iterable[str]) -> list[str]:
    """The symbols that --function may mean."""
    symbols = dict.fromkeys(known)
    if function is None or function in symbols:
        return [function] if function else []
    return [symbol for symbol in symbols if f"::{source_name(symbol)}".endswith(f"::{function}")]


def with_names(module: Module, names: Mapping[str, str]) -> Module:
    old = module.symbols
    used = {symbol: names[symbol] for symbol in (*old.defined, *old.needed) if symbol in names}
    if not used:
        return module
    lists = (old.strong, old.weak, old.needed, old.hidden)
    strong, weak, needed, hidden = (tuple(used.get(x, x) for x in part) for part in lists)
    symbols = Symbols(strong, weak, needed, hidden, old.runs_itself)
    return replace(module, symbols=symbols, read=lambda: renamed(module.read(), used))


def texts_of(modules: Sequence[Module], first_wins: bool = False) -> list[tuple[Path, str]]:
    """Each module's name and IR. A shared library's definitions give way to earlier ones."""
    texts, seen = {}, set[str]()
    for module in sorted(modules, key=lambda module: bool(module.library)):
        beaten = seen.intersection(module.symbols.strong) if module.library or first_wins else ()
        texts[module] = with_linkage(module.read(), beaten, "weak")
        seen.update(module.symbols.strong)
    if sum(module.is_built for module in modules) > 1:
        _forgive_prototypes(texts)
    return [(Path(module.name), texts[module]) for module in modules]


def _distinct(modules: Sequence[Module]) -> list[Module]:
    """One copy of an object that libraries repeat, and one that must be linked if there is such."""
    kept: dict[object, Module] = {}
    for module in modules:
        key = module.identity if module.symbols.defined or module.library else module
        if key not in kept or (kept[key].is_optional and not module.is_optional):
            kept[key] = module
        elif not (module.is_optional or module.library or kept[key].library):
            kept[module] = module  # given twice, which the link will refuse
    return list(kept.values())


def _with_private_names(modules: Sequence[Module]) -> list[Module]:
    """What a shared library hides gets another name, if a module outside it has the same."""
    owners = defaultdict[str, set[str]](set)
    for module in modules:
        for symbol in module.symbols.defined:
            owners[symbol].add(module.library)
    names = defaultdict[str, dict[str, str]](dict)
    for module in modules:
        suffix = re.sub(r"\W", "_", module.library, flags=re.ASCII)
        for symbol in module.symbols.hidden if module.library else ():
            if len(owners[symbol]) > 1:
                names[module.library][symbol] = f"{symbol}.{suffix}"
    return [with_names(module, names[module.library]) for module in modules]


def _forgive_prototypes(texts: dict[Module, str]) -> None:
    """Let a function be declared with other types than it has, as configure's checks do."""
    heads = {module: _heads(text) for module, text in texts.items() if module.is_built}
    owners = {
        name: (module, prototype)
        for module, prototypes in heads.items()
        for name, prototype in prototypes.items()
        if name in module.symbols.strong
    }
    for module, prototypes in heads.items():
        for name, prototype in prototypes.items():
            owner, right = owners.get(name, (module, prototype))
            if (
                prototype == right
                or prototype.endswith("(...)")
                or name not in module.symbols.needed
            ):
                continue
            declaration = rf"^declare [^@\n]*@{re.escape(name)}\(.*"
            texts[module] = re.sub(
                declaration, f"declare void @{name}(...)", texts[module], flags=re.MULTILINE
            ) + (
                f"{NOTE}{module.name}: {name} is declared as {prototype}, but {owner.name} "
                f"defines it as {right}\n"
            )


def _heads(text: str) -> dict[str, str]:
    """The prototype of each function."""
    heads = re.findall(r"^de(?:clare|fine) (.*?)(?: \{)?$", text, re.MULTILINE)
    listing = Listing("".join(f"declare {head}\n" for head in heads))
    return {function.name: function.prototype() for function in listing.functions.values()}
