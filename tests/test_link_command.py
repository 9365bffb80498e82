"""Hold `cudalint link` against the verdict of the real nvcc, g++ and ld on the same line."""

import os
import shlex
import shutil

import pytest

import cudalint
from cudalint.formats.link_command import parse
from cudalint.support.errors import UsageError
from tests.conftest import lacking
from tools import toolkits
from tools.fixtures.build import LINKER_MESSAGE, shell

SOURCES = {
    "use.cu": "__device__ int twice(int);\n__global__ void use(int* out) { *out = twice(1); }\n"
    'extern "C" void run() { use<<<1, 1>>>(0); }\n',
    "twice.cu": "__device__ int twice(int value) { return 2 * value; }\n",
    "whole.cu": '__global__ void whole() {}\nextern "C" void run() { whole<<<1, 1>>>(); }\n',
    "main.c": "void run(void); int main(void) { run(); }\n",
    "idle.c": "int main(void) {}\n",
    "plain.c": "void run(void) {}\n",
}
BUILD = """
nvcc -arch=sm_90 -Xcompiler -fPIC -dc use.cu twice.cu
nvcc -arch=sm_90 -Xcompiler -fPIC -c whole.cu
nvcc -arch=sm_90 -Xcompiler -fPIC -dlink use.o twice.o -o dlink.o
nvcc -arch=compute_90 -dlink use.o twice.o -o virtual.o
gcc -c main.c idle.c
mkdir static shared both 'with space'
for name in use twice whole dlink; do ar rcs static/lib$name.a $name.o; done
nvcc -arch=sm_90 -shared twice.o -o shared/libtwice.so
gcc -shared -fPIC plain.c -o shared/libplain.so
cp static/libtwice.a shared/libtwice.so both
cp static/libtwice.a 'with space'
cp static/libuse.a static/libz.a
echo '{ global: *; };' > all.map
"""
RESPONSE_FILES = {
    "good.rsp": "use.o\ntwice.o\n",
    "bad.rsp": "use.o",
    "nested.rsp": "main.o @good.rsp",
    "crlf.rsp": "use.o\r\ntwice.o\r\n",
    "quoted.rsp": "use.o \"with space/libtwice.a\" 'with space/libtwice.a' with\\ space/libtwice.a",
    "runtime.rsp": "-lcudart",
}
DEVICE, SHARED, UNLINKED = "undefined-device-symbol", "device-symbol-in-shared-library", "missing-device-link"
HOST, LEFT_OUT = "unresolved-cuda-symbol", "device-link-input-missing"
TWICE, TWO_LINKS = "duplicate-device-symbol", "duplicate-device-link"
NVCC, RDC = "nvcc -arch=sm_90 main.o", "use.o twice.o dlink.o"

LINES = {
    f"{NVCC} use.o twice.o": None,
    f"{NVCC} use.o": DEVICE,
    f"{NVCC} use.o -Lstatic -ltwice": None,
    f"{NVCC} -L static -l twice use.o": None,
    f"{NVCC} use.o --library-path=shared,static --library=plain,whole": DEVICE,
    f"{NVCC} use.o --library-path static --library twice": None,
    f"{NVCC} use.o -Lshared -ltwice": SHARED,
    f"{NVCC} use.o shared/libtwice.so": SHARED,
    f"{NVCC} use.o -Lboth -ltwice": SHARED,
    f"{NVCC} use.o -Lshared -Lstatic -ltwice": SHARED,
    f"{NVCC} use.o -Lstatic -Lshared -ltwice": DEVICE,
    f"{NVCC} use.o -Lstatic -l:libtwice.a": DEVICE,
    f"{NVCC} -Lstatic -l:libwhole.a": None,
    f"{NVCC} use.o '-Lwith space' -ltwice": None,
    f"{NVCC} use.o -Xlinker static/libtwice.a": DEVICE,
    f"{NVCC} use.o twice.o -Xlinker -rpath -Xlinker /none -Xlinker=-z,now -Xcompiler -pthread,-fPIC": None,
    f"{NVCC} use.o twice.o -Xlinker --version-script,all.map -lineinfo -std c++17 -I static -t 1": None,
    f"{NVCC} use.o twice.o --no-device-link": UNLINKED,
    f"{NVCC} {RDC} -nodlink": None,
    f"{NVCC} whole.o -cudart none": HOST,
    f"{NVCC} whole.o --cudart=none -lcudart": None,
    f"{NVCC} whole.o --cudart shared": None,
    f"{NVCC} use.o twice.o -cudart none -lcudart": UNLINKED,
    f"{NVCC} {RDC} -cudart none -lcudart": None,
    f"{NVCC} --options-file good.rsp": None,
    f"{NVCC} -optf=bad.rsp": DEVICE,
    "nvcc -dlink -gencode arch=compute_90,code=sm_90 use.o": DEVICE,
    "nvcc -dlink -gencode=arch=compute_90,code=sm_90 use.o twice.o": None,
    "nvcc --device-link '--generate-code=arch=compute_90,code=[compute_90,sm_90]' use.o": DEVICE,
    "nvcc -dlink -gencode 'arch=compute_90,code=\"sm_90,compute_90\"' use.o": DEVICE,
    "nvcc -dlink --gpu-architecture compute_90 --gpu-code sm_90 use.o": DEVICE,
    "nvcc -dlink -arch sm_90 use.o -Lshared -ltwice": SHARED,
    "nvcc -arch=sm_90 -shared use.o": DEVICE,
    "nvcc -arch=sm_90 -lib use.o": None,
    f"g++ main.o {RDC} -lcudart": None,
    "g++ main.o use.o twice.o -lcudart": UNLINKED,
    "g++ main.o use.o dlink.o -lcudart": LEFT_OUT,
    "g++ main.o whole.o": HOST,
    "g++ main.o whole.o -l:libcudart_static.a": None,
    "g++ main.o whole.o -Wl,-Bstatic -lcudart_static -Wl,-Bdynamic": None,
    "g++ main.o -lcudart_static whole.o": HOST,
    "g++ main.o -lcudart_static whole.o -fuse-ld=gold": HOST,
    "g++ main.o -lcudart_static whole.o -fuse-ld=lld": None,
    "g++ main.o -Wl,--as-needed -lcudart whole.o": HOST,
    "g++ main.o -Wl,--as-needed -lcudart whole.o -fuse-ld=gold": None,
    "g++ main.o -Wl,--no-as-needed -lcudart whole.o": None,
    "g++ main.o -Wl,--as-needed,--start-group -lcudart whole.o -Wl,--end-group": None,
    "g++ main.o -Wl,--as-needed,--push-state,--no-as-needed -lcudart -Wl,--pop-state whole.o": None,
    "g++ main.o -lcudart whole.o -fsanitize=undefined": None,
    "g++ main.o -Lstatic -luse -ldlink -ltwice -lcudart": None,
    "g++ main.o -Lstatic -ldlink -luse -ltwice -lcudart": UNLINKED,
    "g++ main.o -Lstatic -luse -ltwice -ldlink -lcudart": LEFT_OUT,
    "g++ main.o -Lstatic -ldlink -luse -ldlink -ltwice -lcudart": None,
    "g++ main.o -Lstatic -Wl,--start-group -ldlink -ltwice -luse -Wl,--end-group -lcudart": None,
    "g++ main.o -Lstatic '-Wl,-(' -ldlink -ltwice -luse '-Wl,-)' -lcudart": None,
    "g++ main.o -Lstatic -Wl,-start-group,-ldlink,-ltwice,-luse,-end-group -lcudart": None,
    "g++ main.o -Lstatic -lz -lcudart": UNLINKED,
    "g++ main.o -Lshared -lplain static/libuse.a": None,
    "g++ idle.o static/libuse.a": None,
    "g++ idle.o -u run static/libuse.a -lcudart": UNLINKED,
    "g++ idle.o -Wl,--whole-archive static/libuse.a -Wl,--no-whole-archive -lcudart": UNLINKED,
    "g++ idle.o -Wl,-whole-archive static/libwhole.a -Wl,-no-whole-archive static/libuse.a -lcudart": None,
    "g++ idle.o -Xlinker --whole-archive static/libwhole.a -Xlinker --no-whole-archive": HOST,
    "g++ idle.o -Lstatic -Wl,--push-state,--whole-archive -lwhole -Wl,--pop-state -luse -lcudart": None,
    "g++ -shared whole.o": None,
    "g++ -shared whole.o -Wl,-z,defs": HOST,
    "g++ -shared whole.o -Wl,-zdefs": HOST,
    "g++ -shared whole.o -Xlinker -z -Xlinker defs": HOST,
    "g++ -shared whole.o -Wl,--no-undefined -lcudart -Wl,-soname -Wl,libx.so.1 -Wl,-rpath,/none": None,
    "g++ -shared whole.o -Wl,-z,defs,-z,undefs": None,
    "g++ main.o whole.o -Wl,--unresolved-symbols=ignore-all": None,
    "g++ main.o whole.o -Wl,--unresolved-symbols=ignore-in-shared-libs": HOST,
    "g++ main.o -Wl,-x whole.o": HOST,
    "g++ -r use.o": None,
    "ld -shared whole.o -z defs": HOST,
    "g++ @nested.rsp dlink.o -lcudart": None,
    "g++ @nested.rsp -lcudart": UNLINKED,
    "g++ main.o @crlf.rsp dlink.o -Wl,@runtime.rsp": None,
    "g++ main.o dlink.o @quoted.rsp -lcudart": None,
    "env LANG=C g++ main.o whole.o": HOST,
    f": && g++ -O2 main.o {RDC} -lcudadevrt -lcudart_static -lrt -lpthread -ldl && :": None,
    ": && g++ main.o whole.o && :": HOST,
    "rm -f absent && g++ main.o whole.o": HOST,
    "g++ idle.o && g++ main.o whole.o": HOST,
    "(cd static && true) && g++ main.o whole.o 2>&1": HOST,
    f"{NVCC} whole.o --fmad false -O 3 --ftz true -Xlinker --Map,/dev/null": None,
    rf"{NVCC} whole.o '-Xcompiler=-Wl\,-rpath\,/x,-Wl\,-z\,defs'": None,
    f"NVCC_APPEND_FLAGS=twice.o {NVCC} use.o": None,
    f"env NVCC_PREPEND_FLAGS=-nodlink {NVCC} use.o twice.o": UNLINKED,
    "g++ main.o whole.o -lcudart -fuse-ld=gold -Wl,--icf,safe -Wl,-exclude-libs,ALL": None,
    "g++ idle.o -fuse-ld=gold -Wl,--start-lib use.o -Wl,--end-lib": None,
    "g++ main.o -fuse-ld=gold -Wl,--start-lib twice.o use.o -Wl,--end-lib -lcudart": UNLINKED,
    "g++ idle.o -urun static/libuse.a -lcudart": UNLINKED,
    f"{NVCC} use.o twice.o twice.o": TWICE,
    f"{NVCC} use.o twice.o static/libtwice.a": TWICE,
    f"{NVCC} use.o static/libtwice.a static/libtwice.a": None,
    f"g++ main.o {RDC} dlink.o -lcudart": TWO_LINKS,
    f"g++ main.o {RDC} static/libdlink.a -lcudart": None,
    f"g++ main.o {RDC} -Wl,--whole-archive static/libdlink.a -Wl,--no-whole-archive -lcudart": TWO_LINKS,
    "g++ main.o whole.o -lcudart -Wl,--whole-archive static/libwhole.a -Wl,--no-whole-archive,-z,muldefs": None,
    f"{NVCC} whole.o -Xlinker --whole-archive static/libwhole.a -Xlinker --no-whole-archive": None,
    f"{NVCC} whole.o -Xlinker --whole-archive,static/libwhole.a,--no-whole-archive": TWICE,
    "nvcc -arch=compute_90 main.o use.o twice.o virtual.o": None,
    "ld -Bshareable whole.o": None,
    "cd static && g++ ../main.o -L. -luse -lcudart": UNLINKED,
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    toolkits.find() or lacking("nvcc")
    folder = tmp_path_factory.mktemp("link")
    for name, text in (SOURCES | RESPONSE_FILES).items():
        (folder / name).write_bytes(text.encode())
    result = shell(BUILD, folder, toolkits.DEFAULT)
    assert result.returncode == 0, result.stdout
    return folder


@pytest.fixture
def folder(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    for name, value in toolkits.find().environment().items():
        monkeypatch.setenv(name, value)
    return inputs


def errors(words):
    report = cudalint.check_link(words)
    assert report.unreadable == []
    return {finding.rule for finding in report.findings if finding.severity == "error"}


def links(line, folder):
    result = shell(line, folder, toolkits.DEFAULT)
    assert result.returncode == 0 or LINKER_MESSAGE.search(result.stdout), result.stdout
    return result.returncode == 0


@pytest.mark.parametrize(("line", "rule"), LINES.items(), ids=LINES)
def test_the_verdict_is_the_linkers(folder, line, rule):
    for linker in ("gold", "lld"):
        if f"={linker}" in line and not shutil.which(f"ld.{linker}"):
            lacking(f"ld.{linker}")
    assert links(line, folder) == (rule is None)
    assert errors(shlex.split(line)) == errors([line]) == ({rule} if rule else set())


def test_a_shared_library_before_its_user_fares_as_the_compiler_has_it(folder):
    """Debian's and Ubuntu's compilers drop it; others do not."""
    line = "g++ main.o -lcudart whole.o"
    assert errors([line]) == (set() if links(line, folder) else {HOST})


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize(("kind", "expected"), [("STATIC", set()), ("SHARED", {DEVICE})])
@pytest.mark.slow
def test_lines_as_cmake_prints_them(make, monkeypatch, generator, kind, expected):
    for program in ("cmake", "ninja", "make"):
        shutil.which(program) or lacking(program)
    project = f"""cmake_minimum_required(VERSION 3.24)
        project(demo C CUDA)
        set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
        add_library(twice {kind} twice.cu)
        add_executable(main main.c use.cu)
        target_link_libraries(main twice)"""
    folder = make(
        f"""cmake -B build -G '{generator}' -DCMAKE_CUDA_ARCHITECTURES=90
        cmake --build build -v -j1 > log 2>&1 || test {kind} = SHARED""",
        SOURCES | {"CMakeLists.txt": project},
    )
    log = (folder / "log").read_text().splitlines()
    commands = [line for line in log if " -o " in line and " -c " not in line]
    monkeypatch.chdir(folder / "build")
    monkeypatch.setenv("LIBRARY_PATH", toolkits.find().environment()["LIBRARY_PATH"])
    assert len(commands) >= 2
    assert set().union(*(errors([line]) for line in commands)) == expected
    assert os.path.exists("main") == (not expected)


@pytest.mark.parametrize("case", ["two-runtimes", "variable"])
def test_a_use_across_two_runtimes_is_foreseen(built, folder, monkeypatch, case):
    rule = "cross-runtime-launch"
    monkeypatch.chdir(built(rule, case))
    assert errors(["nvcc -arch=sm_90 main.o -L. -lfoo"]) == {rule}
    assert {finding.rule for finding in cudalint.check(["main"]).findings if finding.severity == "error"} == {rule}


@pytest.mark.parametrize(
    ("flags", "expected"), [("", {"shared-device-link"}), ("-Xlinker --version-script=hide.map", set())]
)
def test_an_archive_that_a_shared_input_has_device_linked_too_is_foreseen(folder, tmp_path, flags, expected):
    (tmp_path / "hide.map").write_text("{ local: __cudaRegisterLinkedBinary_*; __fatbinwrap_*; };")
    library = f"nvcc -arch=sm_90 -shared {folder}/use.o {folder}/static/libtwice.a {flags} -o liba.so"
    assert links(library, tmp_path)
    line = f"{NVCC} twice.o {tmp_path}/liba.so -o {tmp_path}/main"
    assert links(line, folder)
    checked = cudalint.check([tmp_path / "main"]).findings
    assert errors([line]) == {finding.rule for finding in checked if finding.severity == "error"} == expected


def test_cudadevrt_serves_only_one_device_link(folder, tmp_path):
    for name in "pq":
        source = f"__global__ void c{name}() {{}} __global__ void {name}() {{ c{name}<<<1, 1>>>(); }}"
        (tmp_path / f"{name}.cu").write_text(source)
    nvcc = f"cd {tmp_path} && nvcc -arch=sm_90 -Xcompiler -fPIC"
    assert links(f"{nvcc} -dc p.cu q.cu && {nvcc} -dlink p.o -o link.o", folder)
    for inputs, expected in (("p.o q.o link.o", {TWO_LINKS}), ("p.o link.o", set()), ("p.o q.o", set())):
        line = f"{nvcc} -shared {inputs}"
        assert (links(line, folder), errors([line])) == (not expected, expected)


def test_an_input_that_an_earlier_link_of_the_line_makes_is_not_checked(folder):
    line = "nvcc -arch=sm_90 -dlink use.o twice.o -o new.o && g++ main.o use.o twice.o new.o -lcudart"
    report = cudalint.check_link([line])
    assert [(skipped.path, skipped.unreadable) for skipped in report.skipped] == [("new.o", False)]
    assert report.count_at("error") == 0


def test_a_response_file_may_start_with_a_byte_order_mark(folder, tmp_path):
    (tmp_path / "marked.rsp").write_text("use.o \\\r\n twice.o", encoding="utf-8-sig", newline="")
    assert errors(["g++", "main.o", f"@{tmp_path}/marked.rsp", "-lcudart"]) == {UNLINKED}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"@self.rsp", "include itself"),
        (b"-Wl,@self.rsp", "include itself"),
        (b"-optf self.rsp,self.rsp", "include itself"),
        (b"@absent.rsp", "absent.rsp: No such file"),
        (b"@.", "not a regular file"),
        (b"'use.o", "self.rsp: a quotation is not closed"),
        ("use.o".encode("utf-16"), "self.rsp: holds NUL bytes"),
        (b"@self.rsp " + b"x" * 3_000_000, "hold more than"),
        (b"-c use.cu", "compile, not link"),
        (b"-dlink -cudart none use.o", "nvcc refuses"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_response_file_is_named(tmp_path, monkeypatch, contents, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "self.rsp").write_bytes(contents)
    with pytest.raises(UsageError, match=cause):
        parse(["nvcc", "@self.rsp"])


def test_an_input_that_is_absent_does_not_pass(folder):
    report = cudalint.check_link(["g++", "main.o", "absent.o", "whole.o", "-labsent"])
    assert [(skipped.path, skipped.unreadable) for skipped in report.skipped] == [
        ("-labsent", False),
        ("absent.o", True),
    ]
    assert (report.exit_code, report.count_at("error")) == (2, 0)


def test_the_command_is_never_run(folder, tmp_path):
    assert errors(shlex.split(f"{NVCC} use.o twice.o -o {tmp_path}/program")) == set()
    assert list(tmp_path.iterdir()) == []
