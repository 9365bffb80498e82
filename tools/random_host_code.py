"""Holds the tracker against the processor: each constant that it claims for a call must be what every run passes.

python -m tools.random_host_code SEED [COUNT]
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

from cudalint.binary import open_binary
from cudalint.hostcode.call_sites import sites_in
from cudalint.hostcode.launch_sizes import constant_int
from cudalint.support.context import new_run

COMPILERS = ("g++", "clang++")
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
FUNCTIONS = 12
CALL_BYTES = 5
VARIABLES = ("a", "b", "c", "s.x", "s.y", "t.x", "t.z", "v[0]", "v[3]")

OUTSIDE = """
#include <cstdio>
#include <cstdlib>
static int* kept;
extern "C" {
void sink(int value) { printf("%lx %u\\n", (unsigned long)__builtin_return_address(0), value); }
int asked() { return rand() % 8; }
void change(int* place) { *place = rand() % 8; }
void keep(int* place) { kept = place; }
void change_kept() { if (kept) *kept = rand() % 8; }
void complain() {}
}
"""
PRELUDE = """
#include <cstring>
#include <utility>
extern "C" {
void sink(int), change(int*), keep(int*), change_kept();
__attribute__((cold)) void complain();
int asked();
}
struct Size { int x, y, z; Size(int x, int y = 1) : x(x), y(y), z(1) {} void grow() { y *= 2; } };
__attribute__((noinline)) static void set(int& place, int value) { place = value; }
__attribute__((noinline)) static int larger(int one, int other) { return one > other ? one : other; }
__attribute__((noinline)) static Size made(int x) { return Size(x, 32); }
template <class F> __attribute__((noinline)) void call(F f) { f(); }
"""


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def variable(self) -> str:
        return self.rng.choice(VARIABLES)

    def value(self) -> str:
        constant, one, other = self.rng.choice((0, 1, 3, 32, 255, 1024, 70000)), self.variable(), self.variable()
        return self.rng.choice(
            [
                *[f"{constant}"] * 4,
                *(one, "asked()", f"{one} + {other}", f"{one} * 3", f"({one} + 31) / 32", f"{one} % 7", f"{one} >> 2"),
                *(f"(char){one}", f"(short){one}", f"{one} == {constant}", f"larger({one}, {other})"),
                *(f"(int)({one} / 2.0f)", f"(int)((long){one} * {other} >> 3)", f"(unsigned){one} / 3", f"-{one}"),
                *(f"asked() > 3 ? {one} : {constant}", "v[asked() & 3]"),
            ]
        )

    def statement(self, depth: int) -> str:
        one, other = self.variable(), self.variable()
        simple = [
            *[f"{one} = {self.value()};"] * 4,
            *[f"sink({one});"] * 5,
            *(f"change(&{one});", f"keep(&{one});", "change_kept();", f"set({one}, {self.value()});", "s.grow();"),
            *("s = t;", f"t = Size({one}, 4);", f"std::swap({one}, {other});", "memset(v, 0, sizeof v);"),
            *(f"{one}++;", f"{one} |= 64;", "memcpy(&s, v, asked() > 3 ? 8 : 12);", "t = made(asked());", "p = v + 3;"),
            *(f"v[asked() & 3] = {one};", f"p = &{one};", f"*p = {self.value()};", f"*(char*)&{one} = 5;"),
        ]
        if depth == 0 or self.rng.random() < 0.7:
            return self.rng.choice(simple)

        def block() -> str:
            return " ".join(self.statement(depth - 1) for _ in range(self.rng.randint(1, 3)))

        def cases() -> str:
            return " ".join(f"case {at}: {block()} {self.rng.choice(('break;', ''))}" for at in range(6))

        return self.rng.choice(
            [
                lambda: f"if (asked() > 3) {{ {block()} }} else {{ {block()} }}",
                lambda: f"if ({one} > 31) {{ {block()} }}",
                lambda: f"if (asked() > 3) {{ complain(); {block()} }}",
                lambda: f"for (int i = 0; i < 3; i++) {{ {block()} }}",
                lambda: f"while (asked() > 4) {{ {block()} }}",
                lambda: f"switch (asked()) {{ {cases()} }}",
                lambda: f"call([&] {{ {block()} }});",
            ]
        )()

    def program(self) -> str:
        start = "int a = 2048, b = 16, c = asked(), v[4] = {1, 2, 3, 4}, *p = &c; Size s(64, 8), t(7);"
        bodies = (" ".join(self.statement(2) for _ in range(12)) for _ in range(FUNCTIONS))
        functions = [f'extern "C" void f{at}() {{ {start} {body} keep(0); }}' for at, body in enumerate(bodies)]
        calls = " ".join(f"f{at}();" for at in range(FUNCTIONS))
        return "\n".join([PRELUDE, *functions, f"int main() {{ for (int i = 0; i < 200; i++) {{ {calls} }} }}"])


def claims(program: Path) -> dict[int, set[int | None]]:
    """By the address after each call of `sink`: what it passes on each way there. None where that is not known."""
    found: dict[int, set[int | None]] = {}
    with new_run():
        module = open_binary(str(program), program.name)
        for number in range(FUNCTIONS):
            for site in sites_in(module.code.trace(module.dynamic.exported(f"f{number}").value)):
                if site.call.name == "sink" and site.can_run:
                    found.setdefault(site.call.site + CALL_BYTES, set()).add(constant_int(site.call.arguments[0]))
    return found


def check(seed: int, number: int, folder: Path) -> tuple[int, list[str]]:
    """How many claims a run bears on, and those that it refutes."""
    rng = random.Random(f"{seed}/{number}")
    compiler, level = rng.choice(COMPILERS), rng.choice(LEVELS)
    (folder / "outside.cpp").write_text(OUTSIDE)
    (folder / "main.cpp").write_text(Writer(rng).program())
    commands = (
        "test -f liboutside.so || g++ -shared -fPIC outside.cpp -o liboutside.so",
        f"{compiler} {level} -w -fwrapv -fno-optimize-sibling-calls -no-pie -rdynamic main.cpp ./liboutside.so -o main",
        "./main",
    )
    passed: dict[int, set[int]] = {}
    for line in subprocess.check_output(["sh", "-ec", "\n".join(commands)], cwd=folder, text=True).splitlines():
        address, value = line.split()
        passed.setdefault(int(address, 16), set()).add(int(value))
    known = {at: values for at, values in claims(folder / "main").items() if at in passed and None not in values}
    return len(known), [
        f"program {number}, {compiler} {level}: {values} before {at:#x}, but {passed[at]}"
        for at, values in known.items()
        if not passed[at] <= values
    ]


def main(seed: int, count: int = 100) -> int:
    with tempfile.TemporaryDirectory() as folder:
        results = [check(seed, number, Path(folder)) for number in range(count)]
    refuted = [line for _, lines in results for line in lines]
    print(*refuted, f"{len(refuted)} of {sum(total for total, _ in results)} constants are refuted", sep="\n")
    return int(bool(refuted))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
