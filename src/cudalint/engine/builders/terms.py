"""The values that a page's `fix_cmake`, `fix_meson`, `fix_torch`, `fix_clang` and `fix_vendor` may name."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cudalint.binary import Archive, Binary, Module, ObjectFile, open_binary
from cudalint.engine.builders import architectures, marks
from cudalint.engine.builders.architectures import Architecture
from cudalint.engine.builders.targets import objects_in, target_at, target_of
from cudalint.model.scene import Scene
from cudalint.rules.match import Match
from cudalint.support.context import current_run
from cudalint.support.errors import InputError
from cudalint.support.patterns import path_parts, split_member
from cudalint.support.phrases import listed

if TYPE_CHECKING:
    from cudalint.model.link.linker import Link

_CMAKE_CUDA_SETTING = re.compile(r"CUDA_[A-Z]|:CUDA>")


class _Condition(NamedTuple):
    """In a template, `{condition:words}` stands for the words where it holds, and else for nothing."""

    holds: bool

    def __format__(self, words: str) -> str:
        return words if self.holds else ""


class Terms:
    """Each public property is a field of the templates, and is worked out only if the chosen one names it."""

    def __init__(self, scene: Scene, match: Match) -> None:
        self._scene = scene
        self._match = match
        self._files = [binary for binary, _ in match.places]
        self._file = self._files[0]
        self._symbols = set(match.symbols)
        self._target = target_of(self._file)

    def suits(self, audience: str, template: str) -> bool:
        """CMake's settings for CUDA do nothing in a project that compiles it by other means."""
        if audience == "cmake" and self._target and not self._target.has_cuda_language:
            return self._is_for(audience) and not _CMAKE_CUDA_SETTING.search(template)
        return self._is_for(audience)

    def _is_for(self, audience: str) -> bool:
        if audience == "torch":
            return self._target is None and marks.torch_build_of(self._file) is not None
        if audience == "clang":
            return current_run().once(marks.is_compiled_by_clang, self._file)
        if audience == "vendor":
            return self.vendor is not None
        return self._target is not None and self._target.system == audience

    @cached_property
    def vendor(self) -> str | None:
        return marks.vendor_of(self._symbols)

    @property
    def if_own_kernel(self) -> _Condition:
        return _Condition(self.vendor is None)

    @property
    def if_nvcc(self) -> _Condition:
        return _Condition(not self._is_for("clang"))

    @property
    def target(self) -> str:
        """That of `{file}`."""
        return _name_of(self._file)

    @property
    def other_target(self) -> str:
        """That of `{other}`."""
        return _name_of(self._files[1])

    @property
    def targets(self) -> str:
        """Those of all the finding's files that the build makes."""
        return self._listed(target.name for target in map(target_of, self._files) if target)

    @property
    def compiling_targets(self) -> str:
        """Those that compile the code in question, which may have come into the file from a static library."""
        return self._listed(map(_name_of, self._holders))

    @property
    def linking_target(self) -> str:
        """The one whose link takes `{file}`, or else its own."""
        # A generator puts a target's own objects first.
        inputs = (given.binary for given in self._link.inputs) if self._link else ()
        first = next((file for file in inputs if isinstance(file, ObjectFile)), self._file)
        return _name_of(first if target_of(first) else self._file)

    @property
    def resolved_archives(self) -> str:
        """The static libraries in that link that hold a device link of their own."""
        inputs = (given.binary for given in self._link.inputs) if self._link else self._files
        archives = (file for file in inputs if isinstance(file, Archive) and any(m.linked_ids for m in file.members))
        return self._listed(map(_name_of, archives)) or self.targets

    @property
    def architecture_targets(self) -> str:
        """Those whose architectures must change: a device link needs the same as its objects."""
        linking = [self.linking_target] if _is_device_linked(self._file) else []
        return self._listed([*map(_name_of, self._with_one_list), *linking])

    @property
    def cmake_architectures(self) -> str:
        return architectures.for_cmake(self._architectures)

    @property
    def meson_architectures(self) -> str:
        """The keyword arguments that set them."""
        flags = architectures.for_meson(self._architectures)
        return f"cuda_args: {flags}, link_args: {flags}" if _is_device_linked(self._file) else f"cuda_args: {flags}"

    @property
    def torch_architectures(self) -> str:
        return architectures.for_torch(self._architectures)

    @property
    def clang_architectures(self) -> str:
        return architectures.for_clang(self._architectures)

    @property
    def other_toolkit(self) -> str:
        """The remark in `{gencode}` on a toolkit that cannot compile for the GPU, if it has one."""
        remark = str(self._match.values.get("gencode", "")).partition(" (")[2].partition(")")[0]
        return f" ({remark})" if remark else ""

    @property
    def torch_nvcc_flags(self) -> str:
        return "extra_cuda_cflags" if marks.torch_build_of(self._file) == "load" else 'extra_compile_args["nvcc"]'

    @property
    def torch_link_flags(self) -> str:
        return "extra_ldflags" if marks.torch_build_of(self._file) == "load" else "extra_link_args"

    def _listed(self, names: Iterable[str]) -> str:
        distinct = list(dict.fromkeys(names))
        return " ".join(distinct) if self._is_for("cmake") else listed(distinct, most=len(distinct))

    def _lacks_the_symbols(self, link: Link) -> bool:
        lacks_host_symbols = (
            link.command is not None and link.command.host_link and self._symbols & link.undefined.keys()
        )
        return bool(lacks_host_symbols or self._symbols & link.unresolved_device_symbols.keys())

    @cached_property
    def _link(self) -> Link | None:
        """Of the links that take the file, the one that the finding is most likely about."""
        links = [link for link in self._scene.links if any(self._file in given.binary.parts for given in link.inputs)]
        return max(links, key=self._lacks_the_symbols, default=None)

    @cached_property
    def _objects(self) -> list[Binary]:
        """What the file is linked from, where that shows more than its own target."""
        paths = objects_in(self._file) if isinstance(self._file, Module | Archive) else []
        if {target_at(path) for path in paths} <= {self._target, None}:
            return [self._file]
        opened = (current_run().once(_open_if_readable, path) for path in paths)
        return [file for file in opened if file and target_of(file)]

    @cached_property
    def _holders(self) -> list[Binary]:
        """Those of them that hold the code in question."""
        wanted = self._symbols or self._file.kernels
        return [file for file in self._objects if not _device_names(file).isdisjoint(wanted)] or [self._file]

    @cached_property
    def _with_one_list(self) -> list[Binary]:
        """The holders, and all that go through a device link with them."""
        if not _is_device_linked(self._file):
            return self._holders
        beside = self._link.device_objects.values() if self._link else ()
        return [*self._holders, *filter(_is_device_linked, self._objects), *filter(target_of, beside)]

    @cached_property
    def _architectures(self) -> set[Architecture]:
        """The whole list, since a build system's setting takes the place of the old one."""
        present = architectures.compiled_for(self._with_one_list)
        values = self._match.values
        if "gencode" in values:
            return present | architectures.named_in(str(values["gencode"]))
        if "arch" in values:
            return present | architectures.named_in(f"code=compute_{values['arch']}")
        return present | {one._replace(is_ptx=False) for one in present}


def _is_device_linked(file: Binary) -> bool:
    own = (fatbin for fatbin in file.fatbins if not fatbin.is_device_runtime)
    return any(fatbin.role == "relocatable" or (fatbin.role == "linked" and fatbin.has_kernels) for fatbin in own)


def _device_names(file: Binary) -> set[str]:
    return file.kernels.union(*(fatbin.registration.variables for fatbin in file.fatbins))


def _open_if_readable(path: str) -> Binary | None:
    try:
        return open_binary(path, path)
    except InputError:
        return None


def _name_of(file: Binary) -> str:
    """Outside the build folder, the name that a target of this file has by default."""
    target = target_of(file)
    return target.name if target else path_parts(split_member(file.name)[0])[-1].removeprefix("lib").partition(".")[0]
