"""The questions that a cubin and a PTX module can both answer."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

Toolkit = tuple[int, int]


class Variable(NamedTuple):
    size: int
    initialised: bool
    """Whether it starts with anything but zeros."""


class DeviceCode(Protocol):
    @property
    def toolkit(self) -> Toolkit | None:
        """The release that compiled it, if it says."""

    @property
    def debug(self) -> bool:
        """Whether it was compiled with -G."""

    @property
    def kernels(self) -> Collection[str]: ...

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Its `__device__` and `__constant__` variables."""

    @property
    def defined(self) -> Collection[str]:
        """The functions and variables that it offers to a device link."""

    @property
    def undefined(self) -> Collection[str]:
        """The functions and variables that it needs from a device link, or from the driver."""

    def references(self, name: str) -> Collection[str]:
        """The symbols that one of its functions or variables names."""

    def is_empty(self, kernel: str) -> bool:
        """Whether the kernel does nothing but return or trap."""

    def body(self, kernel: str) -> bytes:
        """The kernel's code, without what depends only on its neighbours in the file."""

    def uses(self, variable: str) -> bool:
        """Whether any of its code touches the variable."""
