"""Random programs: a fixed tenth of a whole seed, and those on which cudalint once disagreed with the GPU.

Random launches: a fixed eighth of a seed.
"""

import functools

import pytest

from tools.fixtures import compare, ledger
from tools.fixtures.cases import FIXTURES
from tools.generator import launch_verdicts, launches
from tools.generator.__main__ import CAUGHT, CLEAN, WARNED, verdict, with_failed_link
from tools.generator.programs import generate

PROGRAMS = {
    "a library launches only a kernel of another": (3, 13, CLEAN),
    "a launch lands in a newer runtime": (3, 32, CAUGHT),
    "cudadevrt comes from an older runtime": (3, 156, CAUGHT),
    "a broken device link holds only unused kernels": (4, 64, CLEAN),
    "an indirect call inside the static runtime is no launch": (5, 144, CLEAN),
    "an overrun device link has a cubin, and so its list is not read": (9, 187, CLEAN),
}


# Two bodies for one kernel are never an error.
ONLY_WARNED = {300}


@functools.cache
def seed(number):
    return generate(number, 320), ledger.read(FIXTURES / "generated" / f"seed-{number}.jsonl")


def judged(build_case, seed_number, number):
    cases, entries = seed(seed_number)
    entry = entries[cases[number].hash]
    return entry, verdict(entry, compare.lint(with_failed_link(build_case(cases[number]))))


@pytest.mark.parametrize(("seed_number", "number", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_verdict_is_the_gpus(build_case, seed_number, number, expected):
    assert judged(build_case, seed_number, number)[1] == expected


@pytest.mark.parametrize("number", range(0, 320, 10))
@pytest.mark.slow
def test_a_tenth_of_seed_6(build_case, number):
    entry, found = judged(build_case, 6, number)
    assert found == (WARNED if number in ONLY_WARNED else CAUGHT if ledger.failures(entry) else CLEAN)


@pytest.mark.parametrize("number", range(0, 40, 8))
def test_an_eighth_of_the_launches_of_seed_1(build_case, number):
    case = launches.generate(1, 320)[number]
    entry = ledger.read(FIXTURES / "generated" / "launches-1.jsonl")[case.hash]
    verdicts = launch_verdicts.verdicts(build_case(case), entry)
    assert {name: found for name, found in verdicts.items() if found not in launch_verdicts.GOOD} == {}
    assert launch_verdicts.FOUND in verdicts.values()
