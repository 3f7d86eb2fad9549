"""cgra-objdump: print the three layers of a package."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cgra.arch.errors import InputError, blaming
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import machine_text
from cgra.arch.package import Image, Package, read_package
from cgra.commands.common import argument_parser, check_outputs, command
from cgra.reports.cluster_listing import list_program
from cgra.reports.contents import configuration_of, nest_entry, nest_title
from cgra.reports.context_listing import list_configuration
from cgra.reports.host_listing import Executable, list_host, list_symbols

_PARTS = {
    "summary": "the machine's shape, the nests and the images",
    "host": "the launch sites, and the RISC-V code of the functions that hold them",
    "programs": "the cluster programs",
    "contexts": "each PE's and memory unit's context words by slot, with the streams",
    "symbols": "the host's functions and data",
    "machine": "the machine, as a file that --arch takes",
}
_DEFAULT_PARTS = ("summary", "host", "programs", "contexts")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argument_parser("cgra-objdump", "Print the contents of a package.")
    parser.add_argument("package", metavar="PACKAGE")
    parts = parser.add_argument_group("what to print (by default the first four)")
    for name, text in _PARTS.items():
        parts.add_argument(f"--{name}", dest="parts", action="append_const", const=name, help=text)
    parts.add_argument(
        "--disassemble", action="append", default=[], metavar="NAME", help="this host function"
    )
    parts.add_argument("--plot", metavar="OUT.png", help="draw the placement heatmap instead")
    parser.add_argument("--nest", type=int, metavar="N", help="only the images of this nest")
    parser.add_argument(
        "--baseline", action="store_true", help="read the baseline build in place of the host's"
    )
    parser.add_argument(
        "--filling", action="store_true", help="also the context fields that have no effect"
    )
    options = parser.parse_args(arguments)
    options.parts = (options.parts or []) + ["host"] * bool(options.disassemble)
    if not options.parts and not options.plot:
        options.parts = _DEFAULT_PARTS
    return options


@command("cgra-objdump")
def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    check_outputs([options.plot], [options.package])
    package = read_package(options.package)
    with blaming(options.package):
        package = _only_nest(package, options.nest)
        sections = ["\n".join(lines) for lines in _sections(package, options)]
    if sections:
        print("\n\n".join(sections))
    if options.plot:
        from cgra.reports.placement import package_panels, plot_placement

        with blaming(options.package):
            panels = package_panels(package)
        plot_placement(package.machine, panels, options.plot)


def _only_nest(package: Package, nest: int | None) -> Package:
    if nest is None:
        return package
    images = tuple(image for image in package.images if image.nest == nest)
    if not images:
        nests = ", ".join(str(n) for n in sorted({image.nest for image in package.images}))
        raise InputError(f"nest {nest} is not on the array; those that are: {nests or 'none'}")
    return replace(package, images=images)


def _sections(package: Package, options: argparse.Namespace) -> Iterator[Iterable[str]]:
    parts = options.parts
    if "summary" in parts:
        yield _summary(package)
    if "machine" in parts:
        yield machine_text(package.machine).splitlines()
    if "symbols" in parts or "host" in parts:
        executable = Executable(package, options.baseline)
        if "symbols" in parts:
            yield list_symbols(executable)
        if "host" in parts:
            yield list_host(executable, options.disassemble)
    fabric = build_fabric(package.machine)
    for image in package.images:
        heading = f"{_image_line(image)}, of {nest_title(package, image.nest)}"
        if image.kind == "program" and "programs" in parts:
            yield [heading, *list_program(image.bits)]
        if image.kind == "configuration" and "contexts" in parts:
            configuration = configuration_of(image, fabric)
            yield [heading, *list_configuration(configuration, fabric, options.filling)]


def _image_line(image: Image) -> str:
    return f"{image.kind} {image.name}: {len(image.bits)} bytes at {image.address:#x}"


def _summary(package: Package) -> Iterator[str]:
    machine = package.machine
    yield (
        f"machine {machine.name}: {machine.array.rows}×{machine.array.columns} PEs "
        f"in clusters of {machine.cluster.rows}×{machine.cluster.columns}"
    )
    yield f"measures {package.function or 'the whole program'}"
    if package.tolerance:
        yield "floating-point sums are regrouped; verification allows for their rounding"
    for nest in range(len(package.report.get("loops", []))):
        entry = nest_entry(package, nest)
        if entry.get("status") == "array":
            figures = {"II": "ii", "copies": "copies", "clusters": "clusters"}
            text = ", ".join(f"{label} {entry.get(key)}" for label, key in figures.items())
            yield f"{nest_title(package, nest)}: on the array, {text}"
        else:
            yield f"{nest_title(package, nest)}: on the host: {entry.get('reason')}"
        yield from (f"  {_image_line(image)}" for image in package.images if image.nest == nest)
