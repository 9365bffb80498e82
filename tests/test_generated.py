"""Random programs on which cudalint once disagreed with the GPU."""

import pytest

from tools.fixtures import compare, ledger
from tools.fixtures.cases import FIXTURES
from tools.generator.__main__ import CAUGHT, CLEAN, verdict, with_failed_link
from tools.generator.programs import generate

PROGRAMS = {
    "a library launches only a kernel of another": (3, 13, CLEAN),
    "a launch lands in a newer runtime": (3, 32, CAUGHT),
    "cudadevrt comes from an older runtime": (3, 156, CAUGHT),
    "a broken device link holds only unused kernels": (4, 64, CLEAN),
    "an indirect call inside the static runtime is no launch": (5, 144, CLEAN),
}


@pytest.mark.parametrize(("seed", "number", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_verdict_is_the_gpus(build_case, seed, number, expected):
    case = generate(seed, number + 1)[number]
    entry = ledger.read(FIXTURES / "generated" / f"seed-{seed}.jsonl")[case.hash]
    assert verdict(entry, compare.lint(with_failed_link(build_case(case)))) == expected
