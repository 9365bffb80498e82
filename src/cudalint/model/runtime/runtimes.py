"""Which copy of the CUDA runtime each module uses. Each that is linked with the static runtime has its own."""

from cudalint.binary import Module
from cudalint.model.load import providers
from cudalint.model.load.loader import Process

Runtime = Module | str
"""The module that holds a runtime, or the name of a libcudart that was not found."""

DRIVER = "libcuda.so.1"
_RUNTIME_ENTRIES = (
    "__cudaPushCallConfiguration",
    "__cudaRegisterFunction",
    "__cudaRegisterVar",
    "__cudaRegisterFatBinary",
    "cudaLaunchKernel",
    "cudaMemcpyToSymbol",
    "cudaMemcpyFromSymbol",
    "cudaMemcpyToSymbolAsync",
    "cudaMemcpyFromSymbolAsync",
    "cudaGetSymbolAddress",
    "cudaMalloc",
)


class Runtimes:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._runtimes: dict[Module, Runtime | None] = {}

    def of(self, module: Module) -> Runtime | None:
        if module not in self._runtimes:
            self._runtimes[module] = self._find(module)
        return self._runtimes[module]

    def _find(self, module: Module) -> Runtime | None:
        imports = module.dynamic.imports
        number = next((imports[name] for name in _RUNTIME_ENTRIES if name in imports), None)
        if number is None:
            return module if module.is_shared_runtime or module.has_static_runtime else None
        if definition := self._process.bind(module, number):
            return definition.module
        missing = self._process.not_found_for(module)
        return module.dynamic.version(number).library or next(
            filter(providers.is_runtime_name, missing), "libcudart.so"
        )

    def shared_by(self, one: Module, other: Module) -> bool:
        return self.of(one) == self.of(other)

    def identity(self, module: Module, registered: int) -> tuple[Module, int]:
        """The host address under which a module registers a kernel or variable, once the loader has bound it."""
        got_entry = module.got_symbol(registered)
        definition = self._process.bind(module, got_entry) if got_entry else None
        return (definition.module, definition.symbol.value) if definition else (module, registered)
