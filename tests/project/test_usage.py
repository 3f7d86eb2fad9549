import pytest

from apps.bench.usage import usage_of
from cgra.arch.errors import RunError


def test_a_commands_peak_memory_is_not_its_callers():
    held = b"x" * (300 << 20)
    usage = usage_of("python", "-c", "b'x' * (100 << 20)")
    assert 100 < usage.peak_mib < len(held) >> 20


def test_a_failed_command_is_reported_with_its_message():
    with pytest.raises(RunError, match=r"missing\.cgra failed:\n.*missing\.cgra"):
        usage_of("cgra-sim", "missing.cgra")
