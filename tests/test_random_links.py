"""A short replay of the random links, with the default toolkit."""

import shutil
from collections import Counter

import pytest

from tests.conftest import lacking
from tools import toolkits
from tools.random_links.builds import random_build
from tools.random_links.judge import verdicts
from tools.random_links.pool import Flavour

FLAVOURS = (Flavour(toolkits.DEFAULT, "-arch=sm_90"),)


@pytest.mark.slow
def test_cudalint_foresees_exactly_the_links_that_fail():
    toolkits.find() or lacking("nvcc")
    for linker in ("ld.gold", "ld.lld"):
        shutil.which(linker) or lacking(linker)
    builds = (random_build(1, number, FLAVOURS) for number in range(20))
    outcomes = Counter(verdict.outcome for build in builds for verdict in verdicts(build))
    assert outcomes.keys() == {"passes", "failure foreseen"}, outcomes
