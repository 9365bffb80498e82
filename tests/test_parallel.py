"""Forked workers must never change a result. pytest-xdist runs threads, so each case is a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="work is shared out only on Linux, among cores"
)

PRELUDE = """
import os, time
from cudalint.support.parallel import in_parallel, side_by_side
parent = os.getpid()
def slowly(result):
    time.sleep(0.002)
    return result
"""


def output_of(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    return done.stdout.strip()


def test_results_keep_their_order_and_come_from_several_processes():
    script = """
results = in_parallel(lambda n: slowly((n, os.getpid())), range(600), 1 << 30)
print([n for n, _ in results] == list(range(600)), len({pid for _, pid in results}) > 1)
"""
    assert output_of(script) == "True True"


def test_small_work_stays_in_the_process():
    assert output_of("print(set(in_parallel(lambda _: slowly(os.getpid()), range(50), 1000)) == {parent})") == "True"


def test_the_work_of_a_worker_that_dies_is_done_again():
    script = """
def work(n):
    if os.getpid() != parent:
        os.kill(os.getpid(), 9)
    return slowly(n)
print(in_parallel(work, range(100), 1 << 30) == list(range(100)))
"""
    assert output_of(script) == "True"


def test_an_error_is_raised_in_the_caller_and_leaves_no_worker():
    script = """
try:
    in_parallel(lambda n: slowly(1 / (n - 70)), range(100), 1 << 30)
except ZeroDivisionError:
    try:
        os.wait()
    except ChildProcessError:
        print("raised")
"""
    assert output_of(script) == "raised"


def test_a_worker_ends_when_its_parent_is_killed():
    """The output is complete only once every process that holds it has ended."""
    script = """
print("started", flush=True)
in_parallel(lambda n: bytes(100_000), range(100), 1 << 30, meanwhile=lambda: os.kill(parent, 9))
"""
    assert output_of(script) == "started"


def test_only_an_item_that_outweighs_the_others_gets_every_core():
    script = """
from cudalint.support.context import current_run, new_run
with new_run():
    sizes = {"vast": 1 << 40} | dict.fromkeys(range(100), 1 << 30)
    done = side_by_side(lambda _: slowly((current_run().jobs, os.getpid())), sizes, "")
    print(list(done) == list(sizes), done.pop("vast") == (None, parent), len(set(done.values())) > 1)
    print({jobs for jobs, _ in done.values()}, current_run().jobs)
"""
    assert output_of(script) == "True True True\n{1} None"
