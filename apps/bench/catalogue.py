"""Every benchmark, by its name for --table: a function that takes `Runs` and yields `Table`s.

They are named as text because some import optional packages. The timed ones come first, since
their runs also serve the tables after them.
"""

BENCHMARKS = {
    "speedups": "apps.bench.speedups:workloads",
    "field": "apps.bench.speedups:field",
    "engines": "apps.bench_engines:tables",
    "scale": "apps.bench_mapper:scale_tables",
    "graphs": "apps.bench_mapper:graph_tables",
    "waiting": "apps.bench_waiting:tables",
    "product": "apps.bench.product:tables",
    "machines": "apps.bench.machines:sizes",
    "cached": "apps.bench.machines:cached",
    "published": "apps.bench.machines:published",
    "intervals": "apps.published:tables",
    "passes": "apps.bench.passes:passes",
    "scheduler": "apps.bench.passes:scheduler",
    "forms": "apps.bench.passes:forms",
    "storage": "apps.bench.passes:storage",
    "compact": "apps.bench.machines:compact",
    "factor": "apps.bench_factor:tables",
    "opencl": "apps.bench_opencl:tables",
    "networks": "apps.bench_onnx:tables",
    "translation": "apps.bench.translation:kernels",
    "executables": "apps.bench_executables:tables",
    "libm": "apps.check_libm:tables",
    "estimates": "apps.bench.hardware:estimates",
    "dot_product": "apps.bench.hardware:dot_product",
    "explore": "apps.bench.hardware:explore",
    "yosys": "apps.check_area:tables",
}
# What a list of programs gets, if no table is named.
FOR_PROGRAMS = ("speedups", "machines", "cached", "passes")
NEED_GRAPHS = "graphs"
