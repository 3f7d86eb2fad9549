"""The commands run under the limits on addresses that batch schedulers set."""

import subprocess
import sys
from pathlib import Path

from tests.host.support import write

COMMANDS = Path(sys.executable).parent
PROGRAM = """
int in[4096], out[4096];
void kernel(int n) { for (int i = 0; i < n; i++) out[i] = 3 * in[i] + i; }
int main(void) { kernel(4096); printf("%d", out[7]); }"""


def run_limited(kibibytes, command, folder):
    line = f'ulimit -v {kibibytes} && "$0"/{command}'
    return subprocess.run(["sh", "-c", line, COMMANDS], cwd=folder, capture_output=True, text=True)


def test_a_run_fits_the_limit_in_the_manual_and_explains_a_smaller_one(tmp_path):
    write(tmp_path, PROGRAM)
    command = "cgra-compile app.c --arch 16pe --function kernel --offload always -o app.cgra --run"
    done = run_limited(4_000_000, command, tmp_path)
    assert (done.returncode, done.stdout) == (0, "7"), done.stderr
    for kibibytes in (2_000_000, 200_000):
        done = run_limited(kibibytes, "cgra-sim app.cgra", tmp_path)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"`ulimit -v` is {kibibytes}; raise it to 6000000" in done.stderr
