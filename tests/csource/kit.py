import subprocess

import llvmlite.binding as llvm

from cgra.csource.module import c_source
from cgra.frontend.load import parse_module
from cgra.frontend.toolchain import run_clang

TARGET = ("-target", "x86_64-linux-gnu", "-fPIC")
SANITISED = ("-O0", "-fsanitize=undefined")


def c_of(ir, **more):
    return c_source(str(parse_module(ir)), **more)


def optimised(text, language="ir", *flags):
    arguments = ["-x", language, "-", "-O2", "-S", "-emit-llvm", "-fno-discard-value-names"]
    return run_clang([*arguments, *flags], text, TARGET).decode()


def _run(folder, *arguments):
    command = ["gcc", "-O2", *arguments, "-o", "out", "-lm"]
    assert subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr == ""
    result = subprocess.run([folder / "out"], capture_output=True, text=True, timeout=20)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def output_of(source, folder, *flags):
    """What C prints, once gcc has compiled it without a word."""
    (folder / "out.c").write_text(source)
    return _run(folder, "out.c", *flags)


def output_of_module(ir, folder, *flags):
    """The reference: what LLVM's own back end makes of it."""
    (folder / "module.o").write_bytes(run_clang(["-x", "ir", "-", "-O0", "-c"], ir, TARGET))
    return _run(folder, "module.o", *flags)


def in_registers(ir, lowered=False):
    """With its variables as SSA values, and perhaps in the shape that the loop analysis reads."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    if lowered:
        passes.add_lower_switch_pass()
        passes.add_loop_simplify_pass()
        passes.add_lcssa_pass()
    llvm.initialize_all_targets()
    machine = llvm.Target.from_triple(TARGET[1]).create_target_machine()
    module = parse_module(ir)
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return str(module)
