"""One process, with the questions that the runtime's stage can answer about it."""

from collections.abc import Iterable

from cudalint.binary import Fatbin, Module
from cudalint.model.load.loader import Process
from cudalint.model.runtime.borrowing import Borrowing
from cudalint.model.runtime.collisions import Collisions
from cudalint.model.runtime.liveness import Liveness
from cudalint.model.runtime.runtimes import Runtimes
from cudalint.support.context import current_run


class Program:
    def __init__(self, process: Process, modules: list[Module]) -> None:
        self.process = process
        self.modules = modules
        """Those that are judged in it: all, or only the executable where another program stands for the libraries."""
        self.twins: list[Module] = []
        """The executables for whose libraries it stands."""
        self.runtimes = Runtimes(process)
        self.liveness = Liveness(process, self.twins)
        self.collisions = Collisions(process, self.runtimes, self.liveness)
        self.borrowing = Borrowing(process, self.runtimes, self.liveness)

    def launched(self, module: Module, fatbin: Fatbin, kernels: Iterable[str]) -> set[str]:
        """Those of a fatbin's kernels that code which can run launches through the module's own runtime."""
        registered = {name: fatbin.registration.kernels[name] for name in kernels}
        live = self.liveness.live(module, map(module.host_address, registered.values()))
        symbols = {name: number for name, address in registered.items() if (number := module.got_symbol(address))}
        # An inlined stub launches by the address in the GOT entry, whichever module that belongs to.
        by_address = {use.symbol for use in self.liveness.live_uses(module, symbols.values()) if not use.is_call}
        return {
            name
            for name, address in registered.items()
            if module.host_address(address) in live or symbols.get(name) in by_address
        }

    def bypasses(self, module: Module, fatbins: Iterable[Fatbin]) -> bool:
        """Whether it launches other modules' kernels, and none of these fatbins' from its own images."""
        collisions = self.collisions.of(module)
        if not (
            collisions or any(self.collisions.interposed_launchers(module)) or self.borrowing.borrows_a_kernel(module)
        ):
            return False
        shared = {collision.kernel for collision in collisions if self.runtimes.shared_by(module, collision.winner)}
        for fatbin in fatbins:
            kernels = fatbin.registration.kernels
            if not kernels or self.launched(module, fatbin, kernels.keys() - shared):
                return False
        return module.space.knows_its_functions


def programs_of(processes: Iterable[Process]) -> list[Program]:
    """A build tree may hold hundreds of test programs over the same libraries, which are then judged once."""
    programs = []
    firsts: dict[object, Program] = {}
    for process in processes:
        executable = process.executable
        first = firsts.get(likeness := _likeness(process))
        if first and executable:
            first.twins.append(executable)
            programs.append(Program(process, [executable]))
        else:
            programs.append(firsts.setdefault(likeness, Program(process, process.modules)))
    return programs


def _likeness(process: Process) -> object:
    """Equal where all that tells two processes apart is which functions their executables call."""
    executable = process.executable
    if not current_run().shortcuts:
        return process
    if executable is None or executable.has_device_code or executable.has_static_runtime or len(process.entries) > 1:
        return process
    folders = tuple(process.search.folders(process.chains[executable]))
    return tuple(process.modules[1:]), executable.dynamic.hash_set, folders, tuple(process.missing.get(executable, ()))
