"""cgra-rtl: write the SystemVerilog of a machine."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cgra.arch.fabric import build_fabric
from cgra.arch.files import make_folder, write_file
from cgra.arch.loader import load_machine, shipped_machines
from cgra.commands.common import argument_parser, check_outputs, command


@command("cgra-rtl")
def main(arguments: Sequence[str]) -> None:
    parser = argument_parser("cgra-rtl", "Write the SystemVerilog of a machine.")
    add, machines = parser.add_argument, ", ".join(shipped_machines())
    add("--arch", metavar="MACHINE", required=True, help=f"a machine file, or one of {machines}")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="change a field of it")
    add("-o", metavar="DIR", dest="folder", type=Path, required=True, help="made if it is missing")
    flags = parser.parse_args(arguments)
    from cgra.sim.rtl.generate import TOP, design_files

    machine = load_machine(flags.arch, flags.set)
    files = design_files(build_fabric(machine))
    make_folder(flags.folder)
    check_outputs(flags.folder / name for name in files)
    for name, text in files.items():
        write_file(flags.folder / name, text)
    print(f"wrote {machine.name} to {flags.folder}; the top module is {TOP}", file=sys.stderr)
