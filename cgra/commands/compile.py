"""cgra-compile: a program and a machine in, a package out."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.arch.loader import load_machine, shipped_machines
from cgra.arch.machine import Machine
from cgra.arch.package import write_package
from cgra.commands.common import FAILED, argument_parser, command, seconds_waited, write_json
from cgra.commands.explaining import add_explain_option, with_bare_explain
from cgra.commands.observer import Observer, add_observer_options
from cgra.commands.running import (
    add_run_options,
    check_run_outputs,
    launch_sizes,
    refuse_run_options,
    simulate,
    split_program_arguments,
)
from cgra.driver.added_passes import added_passes
from cgra.driver.inference import is_model
from cgra.driver.mappers import BUILT_IN
from cgra.driver.options import DEFAULT_MAPPER, OFFLOAD_MODES, PASSES, Options
from cgra.nest.dumps import printing_after
from cgra.passes.pipeline import STAGES
from cgra.progress import stage
from cgra.reports.compile_summary import count_loops, summarise_compilation
from cgra.reports.graph_summary import summarise_graphs, summarise_time

if TYPE_CHECKING:
    from cgra.driver.mappings import FinalMappings

# A longer summary of the compilation would push the run's off the first screen.
_LINES_BEFORE_A_RUN = 7


def compile_parser() -> argparse.ArgumentParser:
    parser = argument_parser("cgra-compile", "Compile a program for a reconfigurable array.")
    parser.epilog = "With --run, arguments after -- go to the program."
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add = parser.add_argument
    kinds = ".ll, .bc, .c, .cpp, .o, .a, compile_commands.json, .cl, .onnx or .dot"
    add("inputs", metavar="INPUT", type=Path, nargs="+", help=kinds)
    machines = ", ".join(shipped_machines())
    add("--arch", metavar="MACHINE", required=True, help=f"a machine file, or one of {machines}")
    add("--set", metavar="KEY=VALUE", help="change a field of the machine", **repeated)
    add("-o", metavar="OUT.cgra", dest="package", type=Path, help="default: named after the input")
    add("-I", metavar="DIR", dest="includes", help="look for headers here", **repeated)
    add("-D", metavar="NAME[=VALUE]", dest="defines", help="define a macro", **repeated)
    add("--size", metavar="NAME=N[,N...]", help="fix a size or an input of a model", **repeated)
    add("--run", action="store_true", help="simulate and verify the result")

    add = parser.add_argument_group("offloading").add_argument
    add("--function", metavar="NAME", help="offload and measure only this and what it calls")
    add("--loop", metavar="FILE:LINE", help="offload only the nests named so", **repeated)
    add("--offload", choices=OFFLOAD_MODES, default="profitable", help="always: ignore the costs")
    add("--disable", metavar="NAME,...", help=f"any of {', '.join(PASSES)}", **repeated)
    add("--reassociate", action="store_true", help="allow floating-point sums to be regrouped")
    add("--write-profile", metavar="OUT.json", type=Path, help="only run it on the host, and count")
    add("--profile", metavar="IN.json", type=Path, help="take sizes and rare paths from that")

    add, mappers = parser.add_argument_group("mapping").add_argument, ", ".join(BUILT_IN)
    add("--mapper", metavar="NAME", default=DEFAULT_MAPPER, help=f"{mappers}, or a plug-in's")
    add("--plugin", metavar="FILE.py", help="load your own mappers and passes", **repeated)
    add("--seed", metavar="N", type=int, default=0, help="of the mapper's searches")
    add("--effort", metavar="X", type=float, default=1.0, help="scale their budgets (default: 1)")
    add("--ii", metavar="N", type=int, help="map at exactly this initiation interval")
    add("--declare", metavar="NAME=OP", help="read a graph's NAME as this operation", **repeated)
    add("--export-mapping", metavar="OUT.json", type=Path, help="write graphs and mappings")
    add("--import-mapping", metavar="IN.json", type=Path, help="check and use these mappings")

    reports = parser.add_argument_group("reports")
    add_explain_option(reports)
    add = reports.add_argument
    add("--report", metavar="OUT.json", type=Path, help="write the figures as JSON")
    add("--plot", metavar="OUT.png", type=Path, help="draw the placement (.png, .svg or .pdf)")
    add("--print-after", metavar="PASS,...", help=f"any of {', '.join(STAGES)}", **repeated)
    add("--dot", metavar="OUT.dot", type=Path, help="write the data-flow graphs")
    add("--emit-c", metavar="OUT.c", type=Path, help="write the C that a model is converted to")
    add_run_options(parser)
    add_observer_options(parser)
    return parser


def compile_options(flags: argparse.Namespace) -> Options:
    return Options(
        function=flags.function,
        includes=flags.includes,
        defines=flags.defines,
        seed=flags.seed,
        disable=flags.disable,
        offload=flags.offload,
        reassociate=flags.reassociate,
        effort=flags.effort,
        ii=flags.ii,
        loops=flags.loop,
        import_mapping=flags.import_mapping,
        profile=flags.profile,
        mapper=flags.mapper,
        plugins=flags.plugin,
        sizes=flags.size,
    )


def _stages(flags: argparse.Namespace, options: Options) -> list[str]:
    known = [*STAGES, *dict(added_passes(options.loaded_plugins))]
    names = [name.strip().lower() for listed in flags.print_after for name in listed.split(",")]
    for name in names:
        if name not in known:
            raise InputError(
                f"--print-after: there is no pass named {name!r}; choose from {', '.join(known)}"
            )
    return names


@command("cgra-compile")
def main(arguments: Sequence[str]) -> int:
    ours, argv = split_program_arguments(arguments)
    flags = compile_parser().parse_intermixed_args(with_bare_explain(ours))
    options = compile_options(flags)
    stages, graphs_only = _stages(flags, options), _are_graphs(flags)
    if (flags.size or flags.emit_c) and not is_model(flags.inputs):
        raise InputError(f"{'--size' if flags.size else '--emit-c'}: no input is an ONNX model")
    if flags.write_profile:
        return _write_profile(flags, options, argv)
    if not flags.run:
        refuse_run_options(flags, argv)
    if not graphs_only:
        flags.package = flags.package or Path(f"{flags.inputs[0].stem}.cgra")
    outputs = [flags.package, flags.report, flags.plot, flags.dot, flags.export_mapping]
    outputs.append(flags.emit_c)
    read = [*flags.inputs, *flags.plugin, flags.arch, flags.import_mapping, flags.profile]
    check_run_outputs(flags, outputs, read)
    if flags.plot:
        from cgra.reports.figures import plot_format

        plot_format(flags.plot)
    machine = load_machine(flags.arch, flags.set)
    observer = Observer(flags, machine, runs=flags.run)

    if graphs_only:
        report = _map_graphs(machine, options, flags, observer)
    else:
        from cgra.driver.ahead import simulator_ahead

        with printing_after(stages), simulator_ahead() if flags.run else nullcontext():
            report = _compile(machine, options, flags, argv, observer)
    if flags.report:
        write_json(flags.report, report)
    return FAILED if "run" in report and not report["run"]["verified"] else 0


def _write_profile(flags: argparse.Namespace, options: Options, argv: Sequence[str]) -> int:
    from cgra.arch.fabric import build_fabric
    from cgra.driver.compile import are_kernels
    from cgra.driver.npz import read_call
    from cgra.driver.profiles import take_profile
    from cgra.frontend.read import read_program
    from cgra.sim.run import DEFAULT_CYCLE_LIMIT

    if are_kernels(flags.inputs) or is_model(flags.inputs) or _are_graphs(flags):
        raise InputError(f"--write-profile: {flags.inputs[0]} is no C, C++ or IR program")
    if flags.run or flags.package or flags.report or flags.plot or flags.profile:
        raise InputError("--write-profile: it compiles nothing; then compile with --profile")
    check_run_outputs(flags, [flags.write_profile], flags.inputs)
    source = read_program(flags.inputs, options.includes, options.defines, options.function)
    call = None
    if flags.call or flags.input:
        call, _ = read_call(source.signatures, flags.call or source.function, flags.input, {})
    elif "main" not in source.signatures:
        raise InputError("--write-profile: the program has no main; give --call and --input")
    limits = {"allow": flags.allow, "allow_read": flags.allow_read}
    with stage("running the program"):
        limit = flags.cycle_limit or DEFAULT_CYCLE_LIMIT
        fabric = build_fabric(load_machine(flags.arch, flags.set))
        profile = take_profile(source, fabric, argv=argv, call=call, cycle_limit=limit, **limits)
    write_json(flags.write_profile, profile)
    print(f"wrote {flags.write_profile}", file=sys.stderr)
    return 0


def _are_graphs(flags: argparse.Namespace) -> bool:
    graphs = [path for path in flags.inputs if path.suffix.lower() in (".dot", ".gv")]
    if graphs and len(graphs) < len(flags.inputs):
        raise InputError(f"{graphs[0]}: a graph cannot be linked with a program; map it by itself")
    if graphs and (flags.run or flags.package):
        flag = "--run" if flags.run else "-o"
        raise InputError(f"{graphs[0]}: a graph is only mapped, so there is no package for {flag}")
    if graphs and flags.print_after:
        raise InputError(f"{graphs[0]}: a graph is only mapped, so --print-after has no pass")
    return bool(graphs)


def _map_graphs(
    machine: Machine, options: Options, flags: argparse.Namespace, observer: Observer
) -> dict[str, Any]:
    from cgra.driver.graph_only import map_graph_files

    mapped = map_graph_files(flags.inputs, machine, options, flags.declare, flags.import_mapping)
    observer.say(summarise_graphs(mapped.report))
    _write_mappings(mapped.mappings, flags)
    if flags.plot:
        from cgra.reports.placement import plot_placement

        plot_placement(machine, mapped.panels, flags.plot)
    estimates = observer.estimates()
    observer.draw_graphs(mapped.mappings.finished, flags.inputs)
    print(summarise_time(mapped.report, seconds_waited()), file=sys.stderr)
    return mapped.report | estimates


def _compile(
    machine: Machine,
    options: Options,
    flags: argparse.Namespace,
    argv: Sequence[str],
    observer: Observer,
) -> dict[str, Any]:
    from cgra.driver.compile import are_kernels, compile_program

    if is_model(flags.inputs):
        from cgra.driver.models import Model

        model = Model(flags.inputs, options)
        compilation, source = model.compile(machine, model.shapes_in(flags.input))
        if flags.emit_c:
            write_file(flags.emit_c, source.text)
    elif are_kernels(flags.inputs):
        from cgra.driver.kernels import KernelCompiler

        kernels = KernelCompiler(flags.inputs, machine, options)
        compilation = kernels.for_file(flags.call, flags.input, launch_sizes(flags))
    else:
        compilation = compile_program(flags.inputs, machine, options)
    package, report = compilation.package, compilation.report
    explains = flags.explain is not None
    summary = summarise_compilation(report, explains and not flags.run, flags.explain or "")
    write_package(package, flags.package)
    if flags.run:
        is_shown = explains or summary.count("\n") < _LINES_BEFORE_A_RUN
        print(summary if is_shown else count_loops(report), file=sys.stderr)
        observer.keep_for_the_end(summary)
    else:
        observer.say(summary)
    print(f"wrote {flags.package}", file=sys.stderr)
    _write_mappings(compilation.mappings, flags)
    if flags.plot:
        from cgra.reports.placement import package_panels, plot_placement

        plot_placement(machine, package_panels(package), flags.plot)
    if flags.run:
        report = report | {"run": simulate(package, flags, argv, observer)}
    estimates = observer.estimates()
    observer.draw_package(package, flags.inputs, flags.includes)
    return report | estimates


def _write_mappings(mappings: "FinalMappings", flags: argparse.Namespace) -> None:
    if flags.dot:
        from cgra.mapper.dot import to_dot

        write_file(flags.dot, "".join(to_dot(graph) for graph, _ in mappings.finished))
    if flags.export_mapping:
        write_file(flags.export_mapping, mappings.to_json())
