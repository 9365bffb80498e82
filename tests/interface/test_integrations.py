"""Each takes its recipe from docs/ci.md, and runs it with the real tool."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import lacking

from .support import SOURCES, UNHIDE, code_blocks, sh, write

PRE_COMMIT, WORKFLOW, GITLAB = code_blocks("docs/ci.md", "yaml")
(CMAKE_LISTS,) = code_blocks("docs/ci.md", "cmake")
(CMAKE_COMMANDS,) = code_blocks("docs/ci.md", "sh")


def need(program):
    if not shutil.which(program):
        lacking(program)


@pytest.mark.slow
def test_pre_commit_checks_the_last_build(checkout, faulty_build, tmp_path):
    config = PRE_COMMIT.replace("https://github.com/OWNER/cudalint", str(checkout))
    config = config.replace("COMMIT", f"'{sh('git rev-parse HEAD', checkout).strip()}'")
    folder = write(tmp_path / "user", {".pre-commit-config.yaml": config, ".gitignore": "build/\n"})

    def commit(expect):
        return sh(
            "git add . && git commit --allow-empty -m change", folder, expect, PRE_COMMIT_HOME=str(tmp_path / "home")
        )

    sh("git init -q && pre-commit install", folder, PRE_COMMIT_HOME=str(tmp_path / "home"))
    assert "build: not built yet" in commit(expect=0)
    shutil.copytree(faulty_build, folder / "build")
    assert commit(expect=1).count("error[duplicate-kernel]") == 1

    settings = 'paths = ["build/**/*.so", "build/main"]\n'
    write(folder, {".pre-commit-config.yaml": config.replace("args: [build]", ""), "cudalint.toml": settings})
    assert "error[duplicate-kernel]" in commit(expect=1)
    sh("cudalint --write-baseline known.json && echo 'baseline = \"known.json\"' >> cudalint.toml", folder)
    assert "in the baseline" in commit(expect=0)


@pytest.mark.slow
def test_cmake_from_failing_to_fixed(tmp_path):
    need("cmake")
    lists = CMAKE_LISTS + "cudalint_add_test(NAME known TARGETS foo main BASELINE known.json)\n"
    folder = write(tmp_path / "my project", SOURCES | {"CMakeLists.txt": lists})
    assert "error[duplicate-kernel]" in sh(CMAKE_COMMANDS, folder, expect=8, CUDAFLAGS=UNHIDE)

    sh("cmake --build build --target cudalint", folder, expect=2)
    assert (folder / "build/libfoo.so").exists()
    sh("cmake --build build --target known-baseline && ctest --test-dir build -R known", folder)
    sh("sed -i 's/^__global__/static __global__/' kernel.cuh", folder)
    assert "100% tests passed" in sh(CMAKE_COMMANDS, folder)


def test_cmake_passes_on_the_architectures_of_cuda_targets(tmp_path):
    need("cmake")
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(example CXX CUDA)
        include(cudalint)
        add_subdirectory(sub)
        add_library(any STATIC foo.cu)
        add_executable(host host.cpp)
        cudalint_add_test(TARGETS foo any host DRIVER 580 ARGS --fail-on warning)
        cudalint_add_test(NAME named TARGETS foo GPUS "RTX 5090")
        set_target_properties(foo PROPERTIES CUDA_ARCHITECTURES "80-real;90a")
        set_target_properties(any PROPERTIES CUDA_ARCHITECTURES all-major)
    """
    sub = "add_library(foo SHARED k.cpp)\nset_source_files_properties(k.cpp PROPERTIES LANGUAGE CUDA)"
    write(tmp_path, SOURCES | {"CMakeLists.txt": lists, "host.cpp": "", "sub/k.cpp": "", "sub/CMakeLists.txt": sub})
    sh('cmake -B build -DCMAKE_CUDA_ARCHITECTURES=75 -DCMAKE_MODULE_PATH="$(cudalint --cmake-dir)"', tmp_path)
    tests = json.loads(sh("ctest --test-dir build --show-only=json-v1 | sed -n '/^{/,$p'", tmp_path))["tests"]
    options = [[word for word in test["command"][2:] if not word.startswith("/")] for test in tests]
    assert options == [["--gpu=80-real,90a", "--driver=580", "--fail-on", "warning"], ["--gpu=RTX 5090"]]


def test_actionlint_accepts_the_action_and_its_recipe(checkout, tmp_path):
    need("actionlint")
    write(tmp_path, {".github/workflows/build.yml": WORKFLOW.replace("OWNER/cudalint@COMMIT", "./")})
    shutil.copy(checkout / "action.yml", tmp_path)
    assert sh("git init -q && actionlint", tmp_path) == ""


@pytest.mark.slow
def test_the_action_reports_and_then_fails(checkout, project):
    action = yaml.safe_load((checkout / "action.yml").read_text())
    runner = {name: str(project / name) for name in ("RUNNER_TEMP", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    Path("build").rename("my build")

    def run(step, expect, **inputs):
        values = {name: inputs.get(name, spec.get("default", "")) for name, spec in action["inputs"].items()}
        variables = {name: values[value.strip("${ }").removeprefix("inputs.")] for name, value in step["env"].items()}
        return sh(step["run"], project, expect, GITHUB_ACTION_PATH=str(checkout), **runner, **variables)

    install, check = action["runs"]["steps"]
    run(install, 0, python=sys.executable)
    log = run(check, 1, paths='"my build"', gpu="H100")
    stop, *_ = log.splitlines()
    report, annotations = log.split(f"::{stop.removeprefix('::stop-commands::')}::\n")
    assert "error[duplicate-kernel]" in report
    assert annotations.startswith("::error title=cudalint (duplicate-kernel),file=my build/libfoo.so,")
    assert "`duplicate-kernel`" in Path("GITHUB_STEP_SUMMARY").read_text()
    outputs = dict(line.split("=", 1) for line in Path("GITHUB_OUTPUT").read_text().splitlines())
    assert outputs.keys() == action["outputs"].keys()
    assert json.loads(Path(outputs["sarif-file"]).read_text())["runs"][0]["results"]

    run(check, 0, paths="my*", args="--ignore duplicate-kernel")
    run(check, 2, paths="$(touch expanded)")
    assert not Path("expanded").exists()


def test_the_gitlab_recipe_writes_the_reports_that_it_names(project):
    job = yaml.safe_load(GITLAB)["cudalint"]
    sh("\n".join(job["script"]), project, expect=1)
    assert all("duplicate-kernel" in Path(name).read_text() for name in job["artifacts"]["reports"].values())


@pytest.mark.parametrize("source", ["dist/*.whl", "dist/*.tar.gz", "git+file://{checkout}"])
def test_each_kind_of_package_installs_and_works_on_its_own(checkout, project, source):
    need("uv")
    if source.startswith("dist"):
        sh(f"uv build -q --out-dir dist {checkout}", project)
    sh(f"uv venv -q -p {sys.executable} env && uv pip install -q -p env {source.format(checkout=checkout)}", project)
    assert "error[duplicate-kernel]" in sh("env/bin/cudalint build --gpu H100 -o report.sarif", project, expect=1)
    assert "no-kernel-image" in sh("env/bin/python -m cudalint explain 209", project)
    package = Path(sh("env/bin/cudalint --cmake-dir", project).strip()).parent
    assert package.is_relative_to(project)
    assert all((package / name).exists() for name in ("cmake/cudalint.cmake", "schemas/config.schema.json", "py.typed"))
