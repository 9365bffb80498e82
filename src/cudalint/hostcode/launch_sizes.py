"""Each launch's constant sizes, and the attributes that the host sets for kernels."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from cudalint.hostcode import values
from cudalint.hostcode.call_sites import Budget, CallSite, Reach, calls_of, sites_in, with_callers
from cudalint.hostcode.code import HostCode
from cudalint.hostcode.launches import LAUNCH_FUNCTIONS, Configuration, Dimensions, launches_in, own_address
from cudalint.hostcode.traces import Trace
from cudalint.hostcode.values import Value

SET_ATTRIBUTE = "cudaFuncSetAttribute"
MAX_DYNAMIC_SHARED, NON_PORTABLE_CLUSTER = 8, 14
"""Of cudaFuncAttribute."""
type Sides = tuple[int | None, int | None, int | None]


class Sizes(NamedTuple):
    """None where a size is not one constant."""

    grid: Sides = (None, None, None)
    block: Sides = (None, None, None)
    shared: int | None = None
    cooperative: bool | None = False
    cluster: Sides | None = None
    """None if the launch gives none."""
    opt_in: int | None = None
    """The dynamic shared memory that the same code is sure to allow just before."""

    @property
    def has_empty_side(self) -> bool:
        return 0 in self.grid or 0 in self.block


class SizedLaunch(NamedTuple):
    reach: Reach
    stub: int
    """0 if it is not known, or another file's."""
    sizes: Sizes
    needs_caller: bool


class Setting(NamedTuple):
    """One call of cudaFuncSetAttribute. None is what may be anything."""

    stub: int | None
    attribute: int | None
    value: int | None


def launch_sites(code: HostCode, stubs: Container[int]) -> dict[int, list[int]]:
    """The functions that may launch, each with the offsets at which it may do so."""
    launching = code.sites_near(code.entries_of(*LAUNCH_FUNCTIONS))
    return {function: offsets for function, offsets in launching.items() if function not in stubs}


def sized_launches(
    code: HostCode, functions: Iterable[int], stubs: Container[int], budget: Budget | None = None
) -> list[SizedLaunch]:
    def find(trace: Trace) -> Iterator[SizedLaunch]:
        opt_ins = _OptIns(code, trace)
        for launch in launches_in(code, trace, stubs):
            if launch.site.can_run and launch.kernel != 0:  # kernel-missing-from-image reports the null kernel.
                stub = own_address(code, launch.kernel)
                opt_in = opt_ins.before(launch.site, stub) if stub else None
                sizes = sizes_of(launch.configuration, opt_in)
                yield SizedLaunch(Reach.of(launch.site), stub if stub in stubs else 0, sizes, launch.needs_caller)

    return list(with_callers(code, functions, find, budget))


def sizes_of(configuration: Configuration, opt_in: int | None = None) -> Sizes:
    grid, block, shared, cooperative, cluster = configuration
    dynamic = shared if isinstance(shared, int) else None
    return Sizes(_sides(grid), _sides(block), dynamic, cooperative, cluster and _sides(cluster), opt_in)


def _sides(dimensions: Dimensions) -> Sides:
    x, y, z = map(constant_int, dimensions)
    return x, y, z


def constant_int(value: Value) -> int | None:
    """An `int` argument leaves the upper half of its register open."""
    low = values.move(value, 0, 4)
    return low if isinstance(low, int) else None


class _OptIns:
    """The calls of cudaFuncSetAttribute in one trace, which may hold thousands of launches."""

    def __init__(self, code: HostCode, trace: Trace) -> None:
        self._settings: list[tuple[CallSite, Setting]] = []
        self._earlier: dict[int, int] = {}
        """How many come before each call, by its identity."""
        for site in sites_in(trace):
            self._earlier.setdefault(id(site.call), len(self._settings))
            if site.call.name == SET_ATTRIBUTE:
                self._settings.append((site, _setting(code, site.call.arguments)))

    def before(self, launch: CallSite, stub: int) -> int | None:
        """The size that is sure to be in force."""
        for site, setting in reversed(self._settings[: self._earlier[id(launch.call)]]):
            if setting.stub in (stub, None) and setting.attribute in (MAX_DYNAMIC_SHARED, None):
                return setting.value if setting.stub and setting.attribute and site.is_unconditional else None
        return None


def _setting(code: HostCode, arguments: tuple[Value, ...]) -> Setting:
    return Setting(own_address(code, arguments[0]) or None, constant_int(arguments[1]), constant_int(arguments[2]))


def settings_in(code: HostCode, budget: Budget) -> list[Setting]:
    """A function that passes its arguments on counts through its callers, if all of them are in view."""
    calls = list(calls_of(code, [SET_ATTRIBUTE], wanted=[0, 1, 2], budget=budget))
    followed = {call.reach.callee for call in calls}
    final = (call for call in calls if not (call.needs_caller and call.reach.function in followed))
    unseen = [Setting(None, None, None)] if budget.left_out else []
    return [_setting(code, call.arguments) for call in final] + unseen
