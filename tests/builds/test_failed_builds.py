"""From a failed build to its cause and back to a build that passes, with the real build systems and linkers."""

import os
import re
import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

import cudalint

from .conftest import failed_build
from .projects import CMake, Make, Meson, Torch

Makefiles, Ninja = partial(CMake, "Unix Makefiles"), partial(CMake, "Ninja")
WITH_A_TREE = {"cmake-makefiles": Makefiles, "cmake-ninja": Ninja, "meson": Meson, "torch": Torch}
SYSTEMS = WITH_A_TREE | {"make": Make}
CAUSES = {
    1: ("missing-device-link", "use.cu had no device link|needs a device link for use.cu"),
    2: ("device-symbol-in-shared-library", "libh2.so defines"),
    3: ("device-symbol-out-of-reach", "helper.*was not compiled as relocatable device code"),
    4: ("device-symbol-out-of-reach", "ptxas cannot make .*use.*: its source calls twice"),
    5: ("missing-device-link", "(use|helper).cu and (use|helper).cu"),
    6: ("device-symbol-out-of-reach", "for sm_90: .*helper.* was compiled for sm_80"),
}
# Meson before 1.1 has a fault of its own, which comes on top of two of the mistakes.
HIDDEN_BY_MESON = "only the host linker is given"


class Printed(NamedTuple):
    rule: str
    message: str
    paths: list[str]
    fix: str


def printed(output):
    assert "Possible cause" not in output
    findings = []
    for block in output.strip().split("\n\n"):
        rule, message = re.match(r"error\[(.*?)\]: (.*)", block).groups()
        paths = re.findall(r"^  (\S*[^\s:])(?:  |$)", block, re.MULTILINE)
        findings.append(Printed(rule, message, paths, re.search(r"^  fix: (.*)", block, re.MULTILINE)[1]))
    return findings


def errors(*paths, **options):
    report = cudalint.check(paths, **options)
    assert not report.unreadable
    found = (finding for finding in report.findings if finding.severity == "error")
    return [Printed(f.rule, f.message, [place.path for place in f.locations], f.fix) for f in found]


def mistakes(findings):
    """The number of each finding's mistake, once its cause is seen to be right."""
    numbers = []
    for finding in findings:
        (number,) = set(re.findall(r"(?:\b|lib)[ahms](\d)\b", " ".join(map(os.path.relpath, finding.paths))))
        rule, message = CAUSES[int(number)]
        assert finding.rule == rule
        if HIDDEN_BY_MESON not in finding.message:
            assert re.search(message, finding.message), finding
            numbers.append(int(number))
    return sorted(numbers)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.slow
def test_the_output_leads_to_each_cause_and_the_printed_fixes_mend_the_build(system, explain, tmp_path):
    project = SYSTEMS[system]()
    with failed_build(project) as build:
        findings = printed(explain(build.log))
        assert mistakes(findings) == [1, 2, 3, 4, 5, 6]
        for finding in findings:
            project.apply(finding.fix, [os.path.relpath(path) for path in finding.paths])
        is_told_to_clean = any("`make clean`" in finding.fix for finding in findings)
        # Make alone builds the extensions' libraries, where nothing shows of it.
        clean = f"{project.clean} && " if is_told_to_clean or system == "torch" else ""
        mended = build.again(clean + project.build)
    assert (mended / "status").read_text() == "0", (mended / "build.log").read_text()
    # Its run paths still lead to the failed build.
    assert errors(mended, library_paths=[mended, *mended.glob("build")]) == []
    # Nor does a sound build that stopped before its links get an error.
    shutil.copytree(mended, tmp_path, symlinks=True, dirs_exist_ok=True)
    for last_links in ("m[1-6]", "*device_link.o"):
        for output in filter(Path.is_file, tmp_path.rglob(last_links)):
            output.unlink()
        assert errors(tmp_path, library_paths=[tmp_path, *tmp_path.glob("build")]) == []


@pytest.mark.parametrize("system", WITH_A_TREE)
def test_the_folder_alone_shows_each_link_that_fails(system):
    with failed_build(WITH_A_TREE[system]()):
        # An extension that lacks its device link builds, and might find that in a library of PyTorch's.
        assert mistakes(errors(".")) == ([2, 3, 6] if system == "torch" else [1, 2, 3, 5, 6])


@pytest.fixture(params=[Makefiles, Ninja], ids=["makefiles", "ninja"])
def copied(request, tmp_path):
    """In a copy of CMake's failed build, which a test may change. Gives its log."""
    with failed_build(request.param()) as build:
        shutil.copytree("build", tmp_path / "build", symlinks=True)
    with chdir(tmp_path):
        yield build.log.replace(str(build.folder), "/in/a/container")


def test_a_compilation_that_left_no_object_is_not_taken_for_clean(copied):
    report = cudalint.check("build")
    assert any("m4.dir/use.cu.o" in skipped.reason and "explain" in skipped.reason for skipped in report.skipped)


def test_a_link_waits_for_inputs_that_are_missing_or_out_of_date(copied):
    Path("build/CMakeFiles/m2.dir/main.cpp.o").unlink()
    Path("build/CMakeFiles/h3.dir/helper.cu.o").touch()
    Path("build/liba1.a").unlink()
    assert mistakes(errors("build")) == [5, 6]


def test_a_link_that_fails_now_is_judged_though_an_old_output_remains(copied):
    old = shutil.copy("build/CMakeFiles/h2.dir/cmake_device_link.o", "build/CMakeFiles/m3.dir")
    os.utime(old, (1, 1))
    assert 3 in mistakes(errors("build"))


def test_only_the_links_in_the_named_folder_and_not_excluded_are_judged(copied):
    assert mistakes(errors("build/CMakeFiles/m6.dir")) == [6]
    assert mistakes(errors("build", exclude=["m2.dir", "libh3.a"])) == [1, 5, 6]


def test_the_general_rule_still_fires_when_it_alone_is_selected(copied):
    assert [finding.rule for finding in errors("build", select=["undefined-device-symbol"])] == [
        "undefined-device-symbol"
    ] * 2


def test_a_build_made_elsewhere_is_found_below_the_working_folder(copied, explain):
    stamped = "".join(f"2026-03-01T10:00:00.123Z \x1b[31m{line}\x1b[0m\r\n" for line in copied.splitlines())
    assert mistakes(printed(explain(stamped))) == [1, 2, 3, 4, 5, 6]


def test_one_pasted_message_is_enough(copied, explain):
    message = "nvlink error   : Undefined reference to '_Z5twicei' in 'CMakeFiles/m6.dir/use.cu.o'"
    assert mistakes(printed(explain(message))) == [6]


def test_without_the_files_the_causes_are_listed(copied, explain):
    shutil.rmtree("build")
    output = explain(copied)
    assert "error[" not in output
    assert all(f"  {rule}: " in output for rule, _ in CAUSES.values())


def test_a_failure_whose_files_are_gone_is_not_hidden_by_the_others(copied, explain):
    Path("build/libh3.a").unlink()
    diagnosed, _, rest = explain(copied).partition("Possible cause")
    assert mistakes(printed(diagnosed)) == [1, 2, 4, 5, 6]
    assert "device-symbol-out-of-reach" in rest


def test_an_object_that_make_has_not_compiled_again_is_named():
    project = Makefiles()
    with failed_build(project) as build:
        project.added.append("set_target_properties(h3 PROPERTIES CUDA_SEPARABLE_COMPILATION ON)")
        again = build.again("make -C build m3")
    if (again / "status").read_text() == "0":
        pytest.skip("this CMake has the flag in flags.make")
    with chdir(again):
        assert "delete build/CMakeFiles/h3.dir/helper.cu.o, and build again" in [f.fix for f in errors("build")]


def test_a_link_is_not_judged_between_its_fix_and_the_next_build():
    project = Ninja()
    with failed_build(project) as build:
        project.added.append("set_target_properties(h3 PROPERTIES CUDA_SEPARABLE_COMPILATION ON)")
        configured = build.again("cmake build")
    with chdir(configured):
        assert mistakes(errors("build")) == [1, 2, 5, 6]
