"""The decoder against objdump, the tracker against what the source says, and every shortcut against the long way."""

import re
import shutil
import subprocess

import pytest
from conftest import lacking

import cudalint
from cudalint.binary import open_binary
from cudalint.cuda.runtime_functions import RUNTIME_FUNCTIONS
from cudalint.hostcode.behaviours import plain_name
from cudalint.hostcode.call_sites import calls_of
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.instructions import ADDRESS, CALL
from cudalint.hostcode.static_runtime import POP, PUSH
from cudalint.support.context import new_run
from tools import random_host_code, toolkits
from tools.fixtures import compare, snapshot
from tools.fixtures.cases import all_cases

COMPILERS = ("g++", "clang++", "aarch64-linux-gnu-g++")
FLAGS = (
    *("-O0", "-O1", "-O2", "-O3", "-Os", "-O2 -fno-plt", "-O0 -fsanitize=address", "-O2 -fsanitize=address,undefined"),
    *("-O0 -pg", "-O2 -pg", "-O0 -fsanitize=thread"),
    "-O2 -fstack-protector-all -fstack-clash-protection -D_FORTIFY_SOURCE=2",
)
SOURCE = """
extern "C" void sink(int number, unsigned long value);
extern "C" void change(int*);
extern "C" int asked();
struct Size { unsigned x, y; Size(unsigned x, unsigned y = 1) : x(x), y(y) {} };
__attribute__((noinline, visibility("hidden"))) void pass_on(unsigned long value) { sink(5, value * 2); }
extern "C" void run(int argument) {
  int constant = 7;
  sink(1, constant * 6);
  Size size(32, 64);
  sink(2, size.x | (unsigned long)size.y << 32);
  int changed = 3;
  change(&changed);
  sink(3, changed);
  sink(4, argument ? 256 : 512);
  pass_on(1000);
  int grown = 1;
  while (asked()) grown *= 3;
  sink(6, grown);
}
"""


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("form", ["object", "library"])
def test_constants_are_known_and_nothing_else_is(make, compiler, flags, form):
    link = "-shared -s -fno-sanitize=all -nostdlib" if form == "library" else "-r -nostdlib -fno-sanitize=all"
    folder = make(f"{compiler} {flags} -fPIC -c s.cpp && {compiler} {link} s.o -o out", {"s.cpp": SOURCE})
    known = {}
    for call in calls_of(open_binary(str(folder / "out"), "out").code, ["sink"], wanted=[1]):
        number, value = call.arguments[:2]
        if isinstance(value, int):
            known.setdefault(number, set()).add(value)
    # A compiler may give each side of a condition, and the way round a loop, a call of its own.
    assert known.pop(4, {256, 512}) == {256, 512}
    assert known.pop(6, {1}) == {1}
    assert known == {1: {42}, 2: {32 | 64 << 32}, 5: {2000}}


SWITCH = """
extern "C" void sink(int number, unsigned long value);
extern "C" void fallen_into(unsigned long size);
extern "C" int asked();
#define OTHER(n) case n: sink(n, asked() * n); asked(); break;
static inline __attribute__((always_inline)) void pick(int which, unsigned long size) {
  switch (which) {
    case 0: size = 2048; asked();
    case 1: fallen_into(size); asked(); break;
    OTHER(2) OTHER(3) OTHER(4) OTHER(5) OTHER(6) OTHER(7) OTHER(8) OTHER(9) OTHER(10) OTHER(11) OTHER(12) OTHER(13)
  }
}
extern "C" void once() { pick(asked(), asked()); }
extern "C" void in_a_loop() { while (asked()) pick(asked(), asked()); }
"""


@pytest.mark.parametrize("flags", ["-O0", "-O1", "-O2", "-Os", "-O2 -fno-pic"])
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("form", ["object", "program"])
def test_a_case_that_another_falls_into_is_also_reached_from_its_switch(make, compiler, flags, form):
    link = "-no-pie -Wl,-E" if form == "program" else "-r"
    stand_in = f"{compiler} -shared -fPIC -xc sink.c -o libsink.so"
    library = "libsink.so" if form == "program" else ""
    folder = make(
        f"{stand_in} && {compiler} -fPIC {flags} -c s.cpp && {compiler} -nostdlib {link} s.o {library} -o out",
        {"s.cpp": SWITCH, "sink.c": "void sink() {} void fallen_into() {} int asked() { return 0; }"},
    )
    calls = calls_of(open_binary(str(folder / "out"), "out").code, ["fallen_into"], wanted=[])
    varying = {call.reach.function for call in calls if not isinstance(call.arguments[0], int)}
    assert len(varying) == 2


@pytest.mark.parametrize("number", range(12))
def test_no_run_refutes_a_constant(number, tmp_path):
    shutil.which("clang++") or lacking("clang++")
    claimed, refuted = random_host_code.check(1, number, tmp_path)
    assert (claimed > 0, refuted) == (True, [])


DETOURS = {
    "cold": "int size = 2048; if (asked()) { complain(); size = asked(); } sink(size);",
    "nested": "int size = 1; hand_on(&size); size = 2048; asked(); sink(size);",
}


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
@pytest.mark.parametrize("body", DETOURS.values(), ids=DETOURS)
def test_a_change_in_a_cold_part_or_through_a_callees_frame_counts(make, body, flags):
    source = f"""extern "C" {{ void sink(int); int asked(); void keep(int**); __attribute__((cold)) void complain();
        __attribute__((noinline)) static void hand_on(int* place) {{ keep(&place); }}
        void run() {{ {body} asked(); asked(); asked(); }} }}"""
    folder = make(f"g++ {flags} -shared -fPIC s.cpp -o out", {"s.cpp": source})
    calls = list(calls_of(open_binary(str(folder / "out"), "out").code, ["sink"], wanted=[]))
    assert any(not isinstance(call.arguments[0], int) for call in calls)


@pytest.mark.parametrize("prefix", ["", "aarch64-linux-gnu-"])
@pytest.mark.parametrize("library", ["libstdc++.so.6", "libgomp.so.1"])
@pytest.mark.slow
def test_calls_equal_objdumps(prefix, library):
    path = subprocess.check_output([f"{prefix}g++", f"-print-file-name={library}"], text=True).strip()
    listing = subprocess.check_output([f"{prefix}objdump", "-d", "--no-show-raw-insn", "-j", ".text", path], text=True)
    calls = re.findall(r"^ *(\w+):\t(?:call|bl)\s+([0-9a-f]+) ", listing, re.M)
    addresses = re.findall(r"^ *(\w+):\tlea .*\(%rip\).*# (\w+)", listing, re.M)
    expected = {
        (int(site, 16), kind, int(target, 16))
        for kind, pairs in ((CALL, calls), (ADDRESS, addresses))
        for site, target in pairs
    }
    module = open_binary(path, library)
    text = module.elf.by_name[".text"]
    functions = list(module.space.functions_between(text.address, text.address + text.size))
    expected = {reference for reference in expected if reference[0] >= functions[0]}
    assert len(expected) > 1000
    assert expected - {found for function in functions for found in module.code.references_from(function)} == set()
    targets = sorted({target for _, kind, target in expected if kind == CALL})[::40]
    assert {one for one in expected if one[2] in targets} <= set(module.code.references_to(targets))


@pytest.mark.parametrize("version", toolkits.VERSIONS)
def test_the_runtimes_functions_are_known_without_their_symbols(version):
    toolkit = toolkits.find(version) or lacking(f"nvcc {version}")
    module = open_binary(str(toolkit.cudart), "libcudart")
    exported = module.dynamic.exported
    runtime = HostCode(module.space, lambda: exported("__cudaRegisterFatBinary").value).static_runtime
    names = {name: symbol.value for name in (PUSH, POP, *RUNTIME_FUNCTIONS.values()) if (symbol := exported(name))}
    found = {name: runtime.name_of(address).removesuffix("_v2") for name, address in names.items()}
    assert found == {name: plain_name(name).removesuffix("_v2") for name in names}


CASES = all_cases()
SNAPSHOT = snapshot.read(snapshot.FIXTURE_FINDINGS)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_no_shortcut_changes_a_finding(case, build_case):
    build = build_case(case)
    with new_run(shortcuts=False):
        assert snapshot.line(compare.report(build)) == SNAPSHOT[case.id]


def test_a_library_is_judged_once_for_all_the_programs_that_load_it(make, built):
    libraries = built("launch-paths", "uncalled")
    folder = make(
        f"""cp {libraries}/lib?.so . && for name in run_a run_b; do
            echo "void $name(); int main() {{ $name(); }}" > $name.c
            gcc $name.c -L. -Wl,--no-as-needed -la -lb -Wl,-rpath,'$ORIGIN' -o $name
        done
        echo 'void unused() asm("_Z8unused_bPi"); int main() {{ unused(); }}' > last.c"""
    )
    assert cudalint.check(folder).ok
    make("gcc last.c -L. -Wl,--no-as-needed -la -lb -Wl,-rpath,'$ORIGIN' -o the_last")
    assert [finding.case for finding in cudalint.check(folder).findings] == ["two-runtimes"]


def test_debug_says_which_file_was_taken_and_why(built, caplog):
    with caplog.at_level("DEBUG", "cudalint"):
        cudalint.check(built("duplicate-kernel", "plain") / "main", jobs=1)
    assert any(
        re.search(r"asks for libfoo.so: .*libfoo.so, since it is on the RUNPATH", line) for line in caplog.messages
    )


TWO_BODIES = {
    "k.cu": """template <class T> __global__ void k(T* out) { *out = VALUE; }
        extern "C" void RUN(int* out) { k<<<1, 1>>>(out); }""",
    "main.c": '#include <dlfcn.h>\nint main(void) { return !dlopen("./libk.so", RTLD_NOW); }',
}


@pytest.mark.parametrize(
    ("flags", "checked"), [("", "main"), ("-ccbin clang++ -Xcompiler -fvisibility=protected", "libk.so")]
)
def test_two_bodies_are_found_in_a_plugin_and_however_each_file_names_the_stub(make, monkeypatch, flags, checked):
    commands = f"""nvcc -arch=sm_90 -Xcompiler -fPIC -DVALUE=1 -DRUN=one {flags} -c k.cu -o one.o
        nvcc -arch=sm_90 -Xcompiler -fPIC -DVALUE=2 -DRUN=two -c k.cu -o two.o
        nvcc -arch=sm_90 -shared -Xcompiler -fuse-ld=gold one.o two.o -o libk.so
        gcc main.c -o main"""
    monkeypatch.chdir(make(commands, TWO_BODIES, "12.9"))
    assert "conflicting-kernel-code" in [finding.rule for finding in cudalint.check(checked).findings]


@pytest.mark.parametrize(
    "flags", ["-pg", "-O2 -pg -shared", "-O2 -Xcompiler -finstrument-functions -shared", "-Xcompiler -static"]
)
def test_a_faulty_launch_is_found_in_profiled_and_static_builds(make, flags):
    source = """__global__ void __launch_bounds__(256) k() {}
        int main() { k<<<1, 512>>>(); }"""
    folder = make(f"nvcc -arch=sm_90 -Xcompiler -fPIC {flags} k.cu -o built", {"k.cu": source})
    assert [found.rule for found in cudalint.check(folder / "built").findings if found.severity == "error"] == [
        "launch-limit"
    ]
