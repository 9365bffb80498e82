"""What a program allows its kernels beyond the defaults."""

from cudalint.binary import Module
from cudalint.binary.host_file import HostFile
from cudalint.hostcode.call_sites import calls_of
from cudalint.hostcode.launch_sizes import (
    MAX_DYNAMIC_SHARED,
    NON_PORTABLE_CLUSTER,
    SET_ATTRIBUTE,
    Setting,
    constant_int,
    settings_in,
)
from cudalint.model.launch import effort
from cudalint.model.launch.refusals import UNLIMITED
from cudalint.model.launch.subjects import neighbours_of
from cudalint.model.scene import Scene
from cudalint.support.context import current_run

_UNFOLLOWED_SETTERS = ("cuFuncSetAttribute", "cuKernelSetAttribute", "cudaKernelSetAttributeForDevice")
_LIMIT_SETTERS = ("cudaDeviceSetLimit", "cudaThreadSetLimit", "cuCtxSetLimit")
_STACK_SIZE = 0
"""Of cudaLimit."""


class KernelPermissions:
    def __init__(self, scene: Scene, file: HostFile, stub: int) -> None:
        self.unread: set[int] = set()
        """The functions that bear on the answers given so far, and that there was no time to trace."""
        self._scene = scene
        self._file = file
        self._stub = stub

    @property
    def _neighbours(self) -> list[HostFile]:
        return neighbours_of(self._scene, self._file)

    def dynamic_shared(self) -> int | None:
        return max(self._values_of(MAX_DYNAMIC_SHARED), default=None)

    def large_clusters(self) -> bool:
        return any(self._values_of(NON_PORTABLE_CLUSTER))

    def deep_stack(self) -> bool:
        return any(current_run().once(_sets_stack_limit, file) for file in (self._file, *self._neighbours))

    def _values_of(self, attribute: int) -> list[int]:
        if self._file.code.callers_of(*_UNFOLLOWED_SETTERS) or self._may_be_set_elsewhere():
            return [UNLIMITED]
        return [
            UNLIMITED if setting.value is None else setting.value
            for setting in self._settings_of(self._file)
            if setting.stub in (self._stub, None) and setting.attribute in (attribute, None)
        ]

    def _settings_of(self, file: HostFile) -> list[Setting]:
        settings, left_out = current_run().once(_settings, self._scene, file)
        self.unread |= left_out
        return settings

    def _may_be_set_elsewhere(self) -> bool:
        """By a file that knows the kernel's name, or that this one hands kernels to."""
        space = self._file.space
        names = {space.symbols[number].name for number in space.symbols_at(self._stub)}
        for other in self._neighbours:
            if SET_ATTRIBUTE in other.space.imports or (isinstance(other, Module) and other.has_static_runtime):
                shares_name = any(name in other.space.imports or other.offers(name) for name in names)
                if shares_name or self._hands_kernels_to(other):
                    return True
        return False

    def _hands_kernels_to(self, other: HostFile) -> bool:
        if not any(other.offers(name) for name in self._file.space.imports) or not other.has_readable_code:
            return False
        return any(setting.stub is None for setting in self._settings_of(other))


def _settings(scene: Scene, file: HostFile) -> tuple[list[Setting], set[int]]:
    budget = effort.budget_of(scene, file, effort.LAUNCH_STEPS)
    return settings_in(file.code, budget), budget.left_out


def _sets_stack_limit(file: HostFile) -> bool:
    if not file.has_readable_code or (isinstance(file, Module) and file.is_shared_runtime):
        return False
    return any(
        constant_int(call.arguments[0]) in (_STACK_SIZE, None) for call in calls_of(file.code, _LIMIT_SETTERS, [])
    )
