"""What a simulated program can do, what it may not, and how its faults are told."""

import dataclasses
import os
import signal
import subprocess
import sys

import pytest

from cgra.arch.errors import RunError
from cgra.arch.package import write_package
from cgra.sim.run import run_package
from tests.host.support import PROGRAMS, package_of, write

FILES = r"""
#include <errno.h>
#include <sys/stat.h>
int main(int count, char **words) {
  char line[64];
  if (!strcmp(words[1], "rename")) return rename(words[2], words[3]) ? errno : 0;
  FILE *in = fopen(count > 2 ? words[2] : "fixed.txt", "r");
  if (!in) return errno;
  FILE *out = fopen(count > 3 ? words[3] : "fixed.out", "a+"), *scratch = tmpfile();
  if (!out) return errno;
  while (fgets(line, sizeof line, in)) fputs(line, scratch);
  rewind(scratch);
  while (fgets(line, sizeof line, scratch)) fputs(line, out);
  fflush(out);
  struct stat status;
  fstat(fileno(out), &status);
  printf("%ld %ld", ftell(in), (long)status.st_size);
  if (!strcmp(words[1], "crash")) abort();
}"""

FAULTS = r"""#include <assert.h>
int *volatile nowhere;
[[gnu::noinline]] int deep(int n) { volatile char a[99999]; a[n] = 1; return deep(n) + a[0]; }
int main(int count, char **words) {
  puts("before");
  fflush(stdout);
  char *volatile text = "constant";
  switch (words[1][0]) {
  case 'n': return nowhere[1];
  case 'w': nowhere[1 << 27] = 1; break;
  case 'c': text[0] = 0; break;
  case 'l': return strlen((char *)nowhere);
  case 'j': ((void (*)(void))(nowhere + 4))(); puts(""); break;
  case 't': __builtin_trap();
  case 'a': assert(count == 7);
  case 's': return deep(0);
  case 'f': free(text); puts(""); break;
  case 'e': for (;;) nowhere = nowhere;
  }
}"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return package_of(write(tmp_path_factory.mktemp("files"), FILES))


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return package_of(write(tmp_path_factory.mktemp("faults"), FAULTS))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fixed.txt").write_text("one\ntwo\n")
    return tmp_path


def test_files_named_in_the_arguments_are_written_once(files, folder):
    (folder / "log").write_text("old\n")
    run = run_package(files, ["copy", "fixed.txt", "log"])
    assert (run.verified, run.stdout) == (True, b"8 12")
    assert (folder / "log").read_text() == "old\none\ntwo\n"
    run_package(files, ["rename", "log", "new"])
    assert sorted(os.listdir()) == ["fixed.txt", "new"]


def test_other_files_need_leave(files, folder):
    run = run_package(files, ["copy"])
    assert run.report["exit_status"] == 13
    assert run.notices == ["the program may not read 'fixed.txt'; --allow-read PATH lets it"]
    run = run_package(files, ["copy"], allow_read=["."])
    assert run.notices == ["the program may not write 'fixed.out'; --allow PATH lets it"]
    assert os.listdir() == ["fixed.txt"]
    assert run_package(files, ["copy"], allow=[folder]).stdout == b"8 8"


def test_a_link_does_not_lead_out_of_an_allowed_folder(files, folder, monkeypatch):
    (folder / "inner").mkdir()
    (folder / "inner/fixed.txt").symlink_to(folder / "fixed.txt")
    monkeypatch.chdir("inner")
    assert run_package(files, ["copy"], allow=["."]).report["exit_status"] == 13


def test_a_run_that_fails_writes_nothing(files, folder):
    with pytest.raises(RunError, match="aborted"):
        run_package(files, ["crash", "fixed.txt", "log"])
    assert run_package(files, ["copy", "absent", "log"]).report["exit_status"] == 2
    assert os.listdir() == ["fixed.txt"]


def test_an_argument_allows_its_file_and_not_the_folder_around_it(tmp_path, folder):
    text = r"""
        #include <errno.h>
        #include <fcntl.h>
        #include <sys/random.h>
        #include <sys/stat.h>
        #include <unistd.h>
        #define TRY(call) printf("%d ", (call) < 0 ? errno : 0)
        int main(void) {
          struct stat status;
          TRY(open("named", O_CREAT | O_WRONLY, 0666));
          TRY(open("named/../fixed.txt", O_RDONLY));
          TRY(stat(".", &status));
          TRY(stat("fixed.txt", &status));
          TRY(unlink("fixed.txt"));
          TRY(rename("named", "fixed.txt"));
          TRY(rename("fixed.txt", "named"));
          TRY(truncate("fixed.txt", 0));
          TRY(symlink("fixed.txt", "named"));
          TRY(getrandom(malloc(1 << 28), 1 << 28, 0));
        }"""
    run = run_package(package_of(write(tmp_path, text)), ["named"])
    assert run.stdout == b"0 13 13 13 13 13 13 13 38 0 "
    assert (folder / "fixed.txt").read_text() == "one\ntwo\n"
    assert not (folder / "named").is_symlink()


def test_input_time_and_randomness_are_the_same_in_each_run(tmp_path):
    text = r"""
        #include <sys/mman.h>
        #include <sys/random.h>
        #include <time.h>
        #include <unistd.h>
        extern volatile char __cgra_offload;
        long kept[3];
        int main(int count, char **words) {
          long n, *sum = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          while (scanf("%ld", &n) == 1) sum[999] += n;
          for (volatile int i = 0; i < 1000 * __cgra_offload; i++) continue;
          sleep(2);
          kept[0] = clock(), kept[1] = time(0);
          getrandom(&kept[2], 8, 0);
          printf("%s %ld %ld ", words[2], sum[999], kept[0] / CLOCKS_PER_SEC);
          printf("%ld %d", kept[1], fork());
        }"""
    run = run_package(package_of(write(tmp_path, text)), ["", "é x"], stdin=b"1 2\n" * 1000)
    assert (run.difference, run.stdout.decode()) == (None, "é x 3000 0 1700000002 -1")
    assert run.notices == [
        "the program tried to start a thread or process, which the host cannot do"
    ]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("null", r"^a read from 0x4, a null pointer, in main \(app\.c:9\)$"),
        ("wild", r"^a write to 0x20000000, a wild pointer, in main \(app\.c:10\)$"),
        ("constant", r"a constant, in main \(app\.c:11\)$"),
        ("library", r"a null pointer, in \S*strlen, called from main \(app\.c:12\)$"),
        ("jump", r"^a jump to 0x10, which is not code, from main \(app\.c:13\)$"),
        ("trap", r"^a trap in main \(app\.c:14\)$"),
        ("assert", r"^the program aborted in main \(app\.c:15\)$"),
        ("stack", r"^the stack of 256 MiB overflowed in deep \(app\.c:3\)$"),
        ("free", r"^the program aborted in main \(app\.c:17\)$"),
        ("endless", r"^still running in main \(app\.c:18\) after 1,000,000 cycles"),
    ],
)
def test_a_fault_is_told_with_its_place(faults, case, message):
    printed = []
    with pytest.raises(RunError, match=message):
        run_package(faults, [case], stdout=printed.append, cycle_limit=10**6)
    assert printed == [b"before\n"]


def test_an_interrupt_ends_an_endless_loop(faults, tmp_path):
    write_package(faults, tmp_path / "app.cgra")
    code = (
        "import signal, sys; from cgra.commands.sim import main; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command = [sys.executable, "-c", code, "app.cgra", "--cycle-limit", "1e15", "--", "endless"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == b"before\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == b"cgra-sim: interrupted\n"
        finally:
            process.kill()
    assert process.returncode == 130


def test_extents_are_exact():
    package = package_of(PROGRAMS / "extents.c", baseline=False)
    assert run_package(package).stdout == b"done"


def test_extents_cost_little_and_only_programs_that_ask(tmp_path, faults):
    text = """
        struct extent { uint64_t low, high; } __cgra_extent(void *);
        int global[8];
        int main(void) {
          int local[8];
          __cgra_extent(malloc(99999)), __cgra_extent(global), __cgra_extent(local);
        }"""
    package = package_of(write(tmp_path, text), baseline=False)
    report = run_package(dataclasses.replace(package, function="__cgra_extent")).report
    assert report["calls"] == 3
    assert report["cycles"] < 3 * 60
    assert b"__cgra_track" not in faults.host
