"""The clean-up leaves each loop of the source as one loop."""

from cgra.frontend.read import read_program
from cgra.llvm.flow import Flow
from cgra.llvm.listing import Listing
from tests.host.support import write


def test_a_recurrence_through_memory_is_not_copied_behind_a_check(tmp_path):
    text = """
        void kernel(int n, float *u, const float *k, float *scratch) {
          for (int x = 1; x < n; x++) {
            scratch[x] = k[x] / (1 - k[x] * scratch[x - 1]);
            u[x] += k[x] * u[x - 1];
          }
        }"""
    (kernel,) = Listing(read_program([write(tmp_path, text)]).clean).definitions()
    assert len(Flow(kernel).all_loops()) == 1
