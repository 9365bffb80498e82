"""The questions that a cubin and a PTX module can both answer."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, Protocol

type Toolkit = tuple[int, int]
type Dimensions = tuple[int, int, int]
Certainty = Literal["", "perhaps", "always"]
"""Whether a kernel does something: not at all, on some of its paths, or on all."""


class Resources(NamedTuple):
    """What a kernel asks of a launch and of the GPU. Sizes are in bytes."""

    parameters: tuple[int, ...] = ()
    """The size of each."""
    parameter_bytes: int = 0
    max_threads: int | None = None
    """Its `__launch_bounds__`."""
    required_block: Dimensions | None = None
    cluster: Dimensions | None = None
    max_cluster: int | None = None
    registers: int | None = None
    """This and the stack are not known of PTX, nor the stack before a device link or with recursion."""
    stack: int | None = None
    shared: int = 0
    reserved_shared: int = 0
    """What the driver keeps for itself in each block, and cuobjdump adds to `shared`."""
    constant: int = 0
    code: int = 0

    @property
    def block_bound(self) -> int | None:
        """The most threads that its declaration allows."""
        required = self.required_block
        return self.max_threads or (required[0] * required[1] * required[2] if required else None)


class Habits(NamedTuple):
    """What only a kernel's instructions show."""

    uses_dynamic_shared: Certainty = ""
    """Told only of a kernel without static shared memory."""
    syncs_grid: Certainty = ""
    recurses: bool = False


class Variable(NamedTuple):
    size: int
    initialised: bool
    """Whether it starts with anything but zeros."""


class IdleBody(NamedTuple):
    """A kernel that touches no memory but its own stack, and so computes nothing."""

    does: Literal["nothing", "prints", "traps", "asserts"]
    ignores_arguments: bool
    """Whether it has parameters and reads none, unlike a kernel that is there to print them."""


def idle_body(called: Collection[str], traps: bool, ignores_arguments: bool) -> IdleBody:
    if "__assertfail" in called:
        return IdleBody("asserts", ignores_arguments)
    return IdleBody("traps" if traps else "prints" if called else "nothing", ignores_arguments)


class DeviceCode(Protocol):
    @property
    def toolkit(self) -> Toolkit | None:
        """The release that compiled it, if it says."""

    @property
    def debug(self) -> bool:
        """Whether it was compiled with -G."""

    @property
    def kernels(self) -> Collection[str]: ...

    def kernel_names(self) -> frozenset[str]:
        """The same, where nothing more will be asked of them."""

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Its `__device__` and `__constant__` variables."""

    @property
    def defined(self) -> Collection[str]:
        """The functions and variables that it offers to a device link."""

    @property
    def undefined(self) -> Mapping[str, bool]:
        """What it needs from a device link or from the driver, and whether each is a function."""

    def call_graph(self) -> Mapping[str, Collection[str]]:
        """The symbols that each of its functions and variables names."""

    @property
    def idle_kernels(self) -> Mapping[str, IdleBody]: ...

    def resources(self, kernel: str) -> Resources: ...

    def habits(self, kernel: str) -> Habits: ...

    def portable_body(self, kernel: str) -> bytes:
        """The kernel's code, without what depends only on its neighbours in the file."""

    def uses(self, variable: str) -> bool:
        """Whether any of its code touches the variable."""
