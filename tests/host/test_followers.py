"""Runs side by side give what they give one after the other."""

import threading
from contextlib import closing
from functools import partial

import pytest

from cgra.arch.errors import RunError
from cgra.sim import run as running
from cgra.sim.followers import Followers, recorded
from tests.host.support import package_of, write

PROGRAM = """
#include <time.h>
extern char __cgra_offload;
int main(int argc, char **argv) {
  char line[99];
  volatile int spin;
  volatile double x = 1 + 0x1p-30;
  int is_fused = x * x - (1 + 0x1p-29) != 0; /* as only in the baseline */
  int leads = __cgra_offload && !is_fused;
  /* The others are at each question to the world long before the run on the chip. */
  for (int turn = 0; turn < 3; turn++) {
    for (spin = 0; leads && spin < 300000; spin++) continue;
    printf("%ld %s", clock(), fgets(line, sizeof line, stdin));
    sprintf(line, "/forbidden/%d", turn);
    fopen(line, "r");
  }
  fflush(stdout);
  if (!leads) fopen(is_fused ? "/baseline" : "/reference", "r");
  if (argc > 1 && argv[1][0] == 'f' && leads) abort();
  if (argc > 1 && argv[1][0] == 'r' && !leads) abort();
  while (argc > 1 && !leads) spin++;
}"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return package_of(write(tmp_path_factory.mktemp("followers"), PROGRAM))


def run_with(spare_cores, monkeypatch, package, *argv, **options):
    monkeypatch.setattr(running, "_spare_cores", lambda: spare_cores)
    threads = threading.active_count()
    try:
        return running.run_package(package, argv, stdin=b"a\nb\nc\n", **options)
    finally:
        assert threading.active_count() == threads


@pytest.mark.parametrize("spare_cores", [1, 2])
def test_clocks_input_and_notes_are_as_in_turn(package, monkeypatch, spare_cores):
    alone, beside = (run_with(cores, monkeypatch, package) for cores in (0, spare_cores))
    assert alone.verified and len(alone.notices) == 5
    assert (beside.stdout, beside.notices) == (alone.stdout, alone.notices)
    assert beside.report | {"seconds": 0} == alone.report | {"seconds": 0}


@pytest.mark.parametrize("case", ["fault", "reference"])
def test_a_fault_reads_as_in_turn_and_ends_the_other_runs(package, monkeypatch, case):
    messages = []
    for spare_cores in (0, 2):
        with pytest.raises(RunError) as caught:
            run_with(spare_cores, monkeypatch, package, case)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert messages[0].startswith("with offloading off") == (case == "reference")


def test_an_interrupt_ends_runs_that_would_go_on(package, monkeypatch):
    def interrupt(output):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_with(2, monkeypatch, package, "endless", stdout=interrupt)


def test_a_follower_gets_ahead_on_what_is_recorded_and_asks_only_in_its_turn():
    asked, ahead = [], threading.Event()
    ask = recorded(lambda question: asked.append(question) or question.upper())

    def work(own):
        shared = ask("shared")
        ahead.set()
        return shared, ask(own)

    with closing(Followers(1)) as followers:
        first, second, _ = (followers.start(partial(work, own)) for own in ("a", "b", "never"))
        assert ask("shared") == "SHARED" and ahead.wait(60) and asked == ["shared"]
        assert first() == ("SHARED", "A") and asked == ["shared", "a"]
        assert second() == ("SHARED", "B")
    assert asked == ["shared", "a", "b"]
