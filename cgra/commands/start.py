"""The installed commands. Each is imported only here, where a Ctrl-C cannot cause a traceback."""

import gc
import os
import signal
import sys
import time
from functools import partial
from importlib import import_module

from cgra.arch import address_limit


def _start(name: str) -> int:
    began = time.perf_counter()
    if (limit := address_limit.tightest_limit()) and limit[0] < address_limit.LEAST_KIB:
        sys.exit(f"cgra-{name}: error: {address_limit.out_of_memory()}")
    # numpy's BLAS, which nothing here needs, reserves 40 MiB of addresses for each core's thread.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Nothing has been written yet, so the signal may simply end the process.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    main = import_module(f"cgra.commands.{name}").main
    signal.signal(signal.SIGINT, handler)
    status = int(main(began=began))
    gc.freeze()  # or Python searches all that was imported for cycles as it exits
    return status


compile = partial(_start, "compile")
cc = partial(_start, "cc")
cxx = partial(_start, "cxx")
sim = partial(_start, "sim")
dse = partial(_start, "dse")
fuse = partial(_start, "fuse")
objdump = partial(_start, "objdump")
translate = partial(_start, "translate")
rtl = partial(_start, "rtl")
