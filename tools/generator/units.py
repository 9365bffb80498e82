"""A seed's pool of compiled units. Programs share them, since compiling is most of the cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random

from tools.fixtures.cases import VARIABLES

UNITS_PER_TOOLKIT = {"11.8": 50, "12.0": 25, "12.9": 50, "13.0": 55, "13.2": 15}
KINDS = {"plain": 3, "extern_c": 2, "template": 4, "static": 2}
REACHES = ("virtual", "function", "thread", "table", "member", "generic", "graph")
ARCHITECTURES = {
    "-arch=sm_90": 12,
    "-gencode arch=compute_90,code=sm_90": 3,
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90": 3,
    "-arch=sm_80": 3,
    "-gencode arch=compute_75,code=compute_75": 5,
    "": 2,
    "-gencode arch=compute_80,code=sm_80": 1,
}


def pick[T](random: Random, weights: Mapping[T, float]) -> T:
    return random.choices(list(weights), list(weights.values()))[0]


@dataclass(frozen=True)
class Unit:
    number: int
    toolkit: str
    kind: str
    value: int
    launch: str
    rdc: bool
    architectures: str
    position: str
    """-fPIC, or for a unit that only a program can take, -fPIE or -fno-pie."""
    flags: str
    reach: str = ""
    """How it gets to its launch, if not directly."""

    @property
    def name(self) -> str:
        return f"unit{self.number}"

    @property
    def source(self) -> str:
        macros = {
            f"KIND_{self.kind}": 1,
            f"LAUNCH_{self.launch}": 1,
            "VALUE": self.value,
            "LAUNCHER": f"launch_{self.kind}",
            "OWN_KERNEL": f"own_{self.name}",
            "OWN_VALUE": 100 + self.number,
            "CHECK_UNIT": f"check_{self.name}",
        }
        if self.reach:
            macros |= {
                "CHECK_UNIT": f"unused_{self.name}",
                "CHECK_REACH": macros["CHECK_UNIT"],
                f"REACH_{self.reach}": 1,
            }
        headers = ["unit.cuh", *(["reach.cuh"] if self.reach else [])]
        lines = [f"#define {name} {value}" for name, value in macros.items()] + [
            f'#include "{name}"' for name in headers
        ]
        return "".join(f"{line}\n" for line in lines)

    @property
    def command(self) -> str:
        mode = "-dc" if self.rdc else "-c"
        options = f"{self.architectures} {self.flags} -Xcompiler {self.position}"
        return f"nvcc-{self.toolkit} {options} {mode} {self.name}.cu -o {self.name}.o"


def draw_pool(random: Random) -> list[Unit]:
    toolkits = [toolkit for toolkit, count in UNITS_PER_TOOLKIT.items() for _ in range(count)]
    return [_draw_unit(random, number, toolkit) for number, toolkit in enumerate(toolkits)]


def vary_host_code(random: Random, unit: Unit) -> Unit:
    if unit.launch == "chevrons" and random.random() < 0.75:
        unit = replace(unit, launch="idle", reach=random.choice(REACHES))
    flags = [unit.flags, pick(random, {"": 7, "-Xcompiler -Os": 1}), pick(random, {"": 3, "-ccbin clang++": 1})]
    return replace(unit, flags=" ".join(filter(None, flags)))


def _draw_unit(random: Random, number: int, toolkit: str) -> Unit:
    launches = {"chevrons": 10, "address": 3, "launcher": 4, "idle": 2, "lend": 2, "borrow": 2}
    launch = pick(random, launches | {"archive": 4, "nested": 1})
    flags = [
        pick(random, {"-O0": 2, "-O2": 2, "-O3": 2}),
        pick(random, {"": 8, "-Xcompiler -fvisibility=hidden": 2, "-Xcompiler -fvisibility=protected": 1}),
        pick(random, {"": 4, "-Xcompiler -fno-plt": 1}),
        pick(random, {"": 3, "-Xcompiler -fcf-protection=full,-fstack-protector-strong": 1}),
        pick(random, {"": 8, "-Xcompiler -fno-semantic-interposition": 1}),
        pick(random, {"": 5, "-Xcompiler -ffunction-sections": 1}),
        pick(random, {"": 1, VARIABLES["unhide"]: 1}) if toolkit.startswith("13") else "",
    ]
    return Unit(
        number=number,
        toolkit=toolkit,
        kind=pick(random, KINDS),
        value=pick(random, {1: 3, 2: 1}),
        launch=launch,
        rdc=launch in ("archive", "nested") or random.random() < 0.2,
        architectures=pick(random, ARCHITECTURES),
        position="-fPIC" if launch == "lend" else pick(random, {"-fPIC": 8, "-fPIE": 1, "-fno-pie": 1}),
        flags=" ".join(filter(None, flags)),
    )
