import pytest
from compiler.support import ROOT, compiled, verified_run

HAZARDS = sorted((ROOT / "tests/hazards").glob("*.c"))


@pytest.mark.parametrize("arch", ["16pe", "64pe", "1024pe", "1024pe-flat"])
@pytest.mark.parametrize("source", HAZARDS, ids=lambda path: path.stem)
def test_hazard_is_verified_with_real_launches(source, arch):
    assert verified_run(compiled(source, arch))["launches"] > 0
