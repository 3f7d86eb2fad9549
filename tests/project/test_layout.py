"""The layers of the repository, and what each may import."""

import ast
import re
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {"arch": "cgra.arch", "mapper": "cgra.mapper", "sim": "cgra.sim", "cgra": "cgra"}
MAY_IMPORT = {
    "arch": set(),
    "mapper": {"arch"},
    # So the simulator can only execute the bits of a package.
    "sim": {"arch"},
    "cgra": {"arch", "mapper", "sim"},
    "apps": {"cgra", "arch", "mapper", "sim"},
}
# Inside cgra/, from the lowest.
COMPILER_LAYERS = (
    "progress",
    "nest",
    "llvm",
    "csource",
    "frontend",
    "analysis",
    "model",
    "passes",
    "lift",
    "kernel",
    "schedule",
    "plan",
    "irregular",
    "codegen",
    "parallel",
    "reports",
    "driver",
    "explore",
    "commands",
)


def package_of(path):
    folder, *inner = path.relative_to(ROOT).parent.parts
    return ".".join([PACKAGES.get(folder, folder), *inner])


def imported_names(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(name):
    for layer, package in PACKAGES.items():
        if f"{name}.".startswith(f"{package}."):
            return layer
    top = name.split(".")[0]
    if top in PACKAGES:
        return "a folder that is installed under another name"
    return top if top in ("apps", "tests") else None


def forbidden(source, package, layer):
    allowed = {None, layer, *MAY_IMPORT[layer]}
    return [name for name in imported_names(source, package) if layer_of(name) not in allowed]


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below(layer):
    paths = sorted((ROOT / layer).rglob("*.py"))
    found = {path: forbidden(path.read_text("utf-8"), package_of(path), layer) for path in paths}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import cgra",
        "from cgra import mapper",
        "from ..driver import api",
        "def late():\n    from cgra.progress import stage",
        "from arch import ops",
    ],
)
def test_the_check_sees_each_form_of_import(source):
    assert forbidden(source, "cgra.sim", "sim")


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    present = {package_of(path) for folder in PACKAGES for path in (ROOT / folder).rglob("*.py")}
    assert set(listed) == present


def test_no_code_is_left_to_numbas_own_cache():
    """That misses changes in other files, and writes to the installation."""
    paths = [path for folder in PACKAGES for path in (ROOT / folder).rglob("*.py")]
    caching = re.compile(r"(jit|cfunc)\(.*cache=True")
    assert paths and [path for path in paths if caching.search(path.read_text("utf-8"))] == []


def inner_layer_of(name):
    """The package directly under `cgra`, unless it is one of the other folders."""
    return name.split(".")[1] if layer_of(name) == "cgra" and "." in name else None


def home_of(name):
    """The innermost package that holds it."""
    while name and not ROOT.joinpath(*name.split(".")).is_dir():
        name = name.rpartition(".")[0]
    return name


def test_every_package_of_the_compiler_has_a_layer():
    found = {path.relative_to(ROOT / "cgra").parts[0] for path in ROOT.glob("cgra/**/*.py")}
    assert {name.removesuffix(".py") for name in found} == {"__init__", *COMPILER_LAYERS}


@pytest.mark.parametrize("layer", COMPILER_LAYERS)
def test_a_package_of_the_compiler_imports_only_those_before_it(layer):
    later = COMPILER_LAYERS[COMPILER_LAYERS.index(layer) + 1 :]
    paths = [*ROOT.glob(f"cgra/{layer}.py"), *ROOT.glob(f"cgra/{layer}/**/*.py")]
    assert [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imported_names(path.read_text("utf-8"), package_of(path))
        if inner_layer_of(name) in later
    ] == []


@pytest.mark.parametrize("inner", sorted(ROOT.glob("cgra/*/*/__init__.py")), ids=package_of)
def test_a_package_and_one_inside_it_do_not_import_each_other(inner):
    def imported_packages(folder):
        sources = [(path.read_text("utf-8"), package_of(path)) for path in folder.glob("*.py")]
        return {home_of(name) for source in sources for name in imported_names(*source)}

    child, parent = inner.parent, inner.parents[1]
    imports_child = package_of(inner) in imported_packages(parent)
    imports_parent = package_of(parent / "__init__.py") in imported_packages(child)
    assert not (imports_child and imports_parent)
