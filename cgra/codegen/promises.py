"""Removes the attributes that new code in a function makes untrue."""

import re

from cgra.llvm.module import Module

# Promises about a function, its arguments or its callees that a launch inside it breaks: the
# launcher writes the workspace, and pointers reach the array as plain numbers.
_UNTRUE = re.compile(
    r'"[^"]*"|(?<=[ ])(?:(?:memory|captures|initializes)\((?:[^()]|\([^()]*\))*\)|(?:nosync|nofree'
    r"|speculatable|nocallback|readonly|readnone|writeonly|noalias|dead_on_return)(?=[ ,)]|$)) ?"
)


def drop_promises(module: Module, changed: set[str], lines: list[str]) -> None:
    """From the changed functions, their callers at any depth, and the calls to them."""
    while callers := {
        name
        for name, references in module.references.items()
        if name not in changed and not changed.isdisjoint(references)
    }:
        changed = changed | callers
    groups = dict(re.findall(r"^attributes (#\d+) = \{ (.*) \}$", "\n".join(lines), re.MULTILINE))

    def weaken(line: str) -> str:
        line = re.sub(r'"[^"]*"|#\d+', lambda found: groups.get(found[0], found[0]), line)
        return _UNTRUE.sub(lambda found: found[0] if found[0][0] == '"' else "", line)

    for name in sorted(changed):
        start = module.functions[name].lines.start
        lines[start] = weaken(lines[start])
        for _, use in module.users(name):
            if use.callee == name:
                *before, own = lines[use.line].split("\n")
                lines[use.line] = "\n".join([*before, weaken(own)])
