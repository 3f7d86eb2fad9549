import pytest
from chip.kit import Bench, require


@pytest.fixture(params=["compiled", "numpy"])
def engine(request):
    return request.param


@pytest.fixture(params=["compiled", "numpy", "rtl"])
def bench(request):
    """16pe on each engine. Variants of it use `engine`, as each would need its Verilog built."""
    if request.param == "rtl":
        require("verilator")
    return Bench(engine=request.param)
