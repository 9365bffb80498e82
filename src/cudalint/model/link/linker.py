"""A link that has not run yet: which objects go in, and what nvlink and the host linker will lack.

nvlink runs first, once for each architecture. It takes the device code of every -dc object, in archives too,
and never looks into a shared library. The host linker then takes from archives only the members that it
needs.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from cudalint.binary import Archive, Binary, Fatbin, Module, ObjectFile
from cudalint.binary.host_file import REGISTER_LINKED, WRAPPER_SYMBOL
from cudalint.formats.device_code import Toolkit
from cudalint.formats.fatbin import Image
from cudalint.model.driver.images import offered_to_link
from cudalint.model.link import device_symbols
from cudalint.model.link.extraction import Extraction
from cudalint.model.link.host_info import HostInfo
from cudalint.model.load import providers

if TYPE_CHECKING:
    from cudalint.formats.link_command import LinkCommand
    from cudalint.model.link.dependencies import Unfound
    from cudalint.model.link.nvlink import NvlinkRun

_FIRST_TOOLKIT_WITH_DEFAULT_75 = (13, 0)


class Input(NamedTuple):
    binary: Binary
    whole_archive: bool = False
    group: int = 0
    host_only: bool = False
    as_needed: bool = False
    lazy: int = 0

    @property
    def objects(self) -> list[ObjectFile]:
        return [part for part in self.binary.parts if isinstance(part, ObjectFile)]

    @property
    def is_searched(self) -> bool:
        """Whether the host linker takes only the objects that it needs."""
        return (isinstance(self.binary, Archive) or self.lazy > 0) and not self.whole_archive


class Link:
    def __init__(
        self,
        inputs: Sequence[Input],
        command: LinkCommand | None = None,
        toolkit: Toolkit | None = None,
        not_found: Sequence[str] = (),
    ) -> None:
        self.inputs = inputs
        self.command = command
        """None where the files were only named, and how they will be linked is not known."""
        self.toolkit = toolkit
        """That of the command's nvcc."""
        self.not_found = not_found
        """The file names of the inputs that could not be read: they may define anything."""
        self.libraries = [given.binary for given in inputs if isinstance(given.binary, Module)]
        self.unfound_dependencies: Sequence[Unfound] = ()
        """Set by whoever can search the file system for them."""

    @property
    def runs_nvlink(self) -> bool:
        return self.command is not None and self.command.device_link

    @property
    def must_resolve(self) -> bool:
        """Whether an undefined host symbol stops it."""
        command = self.command
        if command is None or not command.host_link or command.partial:
            return False
        return not (command.shared if command.allow_undefined is None else command.allow_undefined)

    @property
    def opens_dependencies(self) -> bool:
        """Whether the linker looks for what its shared inputs need, and stops if they lack a symbol."""
        command = self.command
        if command is None or not command.host_link or command.partial or command.linker != "bfd":
            return False
        allowed = command.allow_undefined_in_libraries
        return not (command.shared if allowed is None else allowed)

    @cached_property
    def _covered_ids(self) -> set[str]:
        files = (file for given in self.inputs for file in given.objects) if self.command else ()
        return {module_id for file in files for module_id in file.linked_ids.values()}

    @cached_property
    def device_objects(self) -> dict[Fatbin, ObjectFile]:
        """What nvlink takes. It passes over an object that an earlier device link among the inputs covers."""
        return {
            fatbin: part
            for given in self.inputs
            if not given.host_only
            for part in given.binary.parts
            if isinstance(part, ObjectFile) and part.object_ids
            for fatbin in part.fatbins
            if fatbin.role == "relocatable"
            and not fatbin.damage
            and (fatbin.is_device_runtime or fatbin.module_id not in self._covered_ids)
        }

    @cached_property
    def objects(self) -> list[ObjectFile]:
        """What the host linker takes."""
        return list(self._taken.objects)

    @cached_property
    def repeated_objects(self) -> list[ObjectFile]:
        """Those that the command names a second time."""
        counts = Counter(given.binary for given in self.inputs if not given.is_searched)
        return [file for file, count in counts.items() if count > 1 and isinstance(file, ObjectFile)]

    @cached_property
    def _taken(self) -> Extraction:
        required = self.command.required_symbols if self.command else []
        # nvcc puts the object of its own device link first.
        needed = ["main", *required, *(WRAPPER_SYMBOL + name for name in self.nvlink_input_ids)]
        taken = Extraction(needed, (REGISTER_LINKED + name for name in self.nvlink_input_ids))
        ordered = self.command is not None and self.command.order_matters
        for _, group in groupby(enumerate(self.inputs), lambda item: _searched_with(*item) * ordered):
            members: list[ObjectFile] = []
            for _, given in group:
                if isinstance(given.binary, Module):
                    if self.command and self.command.linker in ("lld", "mold"):
                        taken.search(members)  # They take from an earlier archive as soon as there is a need.
                    if not self._may_drop(given) or taken.has_use_for(given.binary):
                        taken.libraries.append(given.binary)
                elif given.is_searched and self.has_loose_objects:
                    members += given.objects
                    taken.search(given.objects)
                else:
                    taken.add(given.objects)
            taken.search(members)
        return taken

    @cached_property
    def kept_libraries(self) -> list[Module]:
        """Those that the output will need. Every linker leaves out an --as-needed library that nothing uses."""
        if self.command is None or self.command.sources or providers.could_define_anything(self.not_found):
            return self.libraries
        wanted = {given.binary for given in self.inputs if not given.as_needed}
        taken = self._taken
        return [
            library for library in dict.fromkeys(taken.libraries) if library in wanted or taken.has_use_for(library)
        ]

    @cached_property
    def needed_by_host_code(self) -> set[str]:
        others = (file for file in self.objects if not file.linked_ids)
        return {"main"}.union(*(file.references for file in others))

    @property
    def has_shared_runtime(self) -> bool:
        return "__cudaRegisterFatBinary" not in self.definitions

    @property
    def output_name(self) -> str:
        return self.command.output if self.command and self.command.output else "a.out"

    @property
    def makes_library(self) -> bool:
        return self.command is not None and self.command.shared

    @property
    def doubt(self) -> str:
        """What a finding assumes that holds only if all the inputs go into one link."""
        return "" if self.command else "these files go into one link; `cudalint link` judges the command itself"

    def _may_drop(self, library: Input) -> bool:
        """GNU ld forgets an --as-needed library that nothing before it needs. An unread input may."""
        command = self.command
        if command is None or not command.order_matters or command.linker != "bfd" or command.sources:
            return False
        return library.as_needed and not library.group and not providers.could_define_anything(self.not_found)

    @cached_property
    def definitions(self) -> dict[str, ObjectFile]:
        return {name: file for file in reversed(self.objects) for name in file.definitions}

    def offers_to_libraries(self, name: str) -> bool:
        file = self.definitions.get(name)
        return file is not None and file.definitions[name].visible

    @property
    def has_loose_objects(self) -> bool:
        """Whether this is a link at all, rather than archives that await one."""
        return self.command is not None or any(isinstance(given.binary, ObjectFile) for given in self.inputs)

    @cached_property
    def device_link_objects(self) -> list[ObjectFile]:
        """The results of earlier device links among its objects."""
        return [file for file in self.objects if file.linked_ids]

    @property
    def linked_architectures(self) -> list[int]:
        """Those of the device link that is to come, or that a named object already holds."""
        if self.command:
            return self.architectures or []
        loose = [given.binary for given in self.inputs if given.binary in self.device_link_objects]
        return [
            image.arch for file in loose for fatbin in file.fatbins for image in fatbin.images if image.kind == "cubin"
        ]

    @cached_property
    def undefined(self) -> dict[str, ObjectFile]:
        """The host symbols that no input defines, each with the first object that needs it."""
        needed = {name: file for file in reversed(self.objects) for name in file.references}
        return {
            name: needed[name]
            for name in sorted(needed.keys() - self.definitions.keys())
            if not any(library.dynamic.exported(name) for library in self._taken.libraries)
            and not (self.command and name in self.command.defined_symbols)
        }

    @cached_property
    def architectures(self) -> list[int] | None:
        """Those that nvlink will run for; empty if the command asks for PTX alone; None if not known."""
        if self.command is None or not self.runs_nvlink:
            return None
        if self.command.targets is None:
            return None if self.toolkit is None else [75 if self.toolkit >= _FIRST_TOOLKIT_WITH_DEFAULT_75 else 52]
        kinds = [target.rstrip("af").partition("_") for target in self.command.targets]
        if not all(number.isascii() and number.isdigit() for _, _, number in kinds):
            return None  # native, all or all-major
        return sorted({int(number) for kind, _, number in kinds if kind != "compute"})

    def taken_by_nvlink(self, arch: int) -> dict[Fatbin, Image]:
        taken = {}
        for fatbin in self.device_objects:
            fitting = [image for image in fatbin.images if image.kind == "lto" and image.arch <= arch]
            if fitting and self.command and self.command.link_time_optimisation:
                taken[fatbin] = max(fitting, key=lambda image: image.arch)
            elif image := offered_to_link(fatbin, arch):
                taken[fatbin] = image
        return taken

    def _readable(self, taken: Mapping[Fatbin, Image]) -> dict[Fatbin, Image]:
        """LTO-IR cannot be read, so the code that was compiled beside it stands in."""
        found = {}
        for fatbin, image in taken.items():
            twins = (other for other in fatbin.readable_images if image.kind == "lto" and other.arch == image.arch)
            if readable := image if image in fatbin.readable_images else next(twins, None):
                found[fatbin] = readable
        return found

    @cached_property
    def opaque_objects(self) -> list[ObjectFile]:
        """Those of which nvlink takes code that cannot be read."""
        files = []
        for taken in map(self.taken_by_nvlink, self.architectures or ()):
            readable = self._readable(taken)
            files += [self.device_objects[f] for f in taken if f not in readable and not f.is_device_runtime]
        return list(dict.fromkeys(files))

    @cached_property
    def has_only_lto(self) -> bool:
        """Whether nvlink gets nothing but LTO-IR, apart from cudadevrt."""
        taken = (item for arch in self.architectures or () for item in self.taken_by_nvlink(arch).items())
        return {image.kind for fatbin, image in taken if not fatbin.is_device_runtime} == {"lto"}

    @property
    def optimises_whole_program(self) -> bool:
        return self.has_only_lto and not self.needs_device_runtime

    @property
    def is_given_device_runtime(self) -> bool:
        command = self.command
        return command is None or command.cudadevrt or any("cudadevrt" in given.name for given in command.inputs)

    def device_images(self) -> Iterator[tuple[bool, dict[Fatbin, Image]]]:
        """The inputs of each device link that will happen, and whether that one is left to the driver."""
        linked: set[Fatbin] = set()
        for taken in map(self.taken_by_nvlink, self.architectures or ()):
            linked.update(taken)
            yield False, self._readable(taken)
        samples = {fatbin: fatbin.sample for fatbin in self.device_objects if fatbin.sample}
        if len(linked) < len(samples) == len(self.device_objects):
            yield self.architectures is not None, samples

    @cached_property
    def unresolved_device_symbols(self) -> dict[str, tuple[device_symbols.Unresolved, bool]]:
        """Each with whether it is the driver that will miss it, after nvlink has let it pass."""
        if self.command and not self.runs_nvlink:
            return {}
        found: dict[str, tuple[device_symbols.Unresolved, bool]] = {}
        for by_driver, images in self.device_images():
            for name, missing in device_symbols.unresolved(
                images, self._has_device_runtime(by_driver), None if by_driver else self._host_info
            ).items():
                if any(file.offers(name) for file in self.opaque_objects):
                    continue  # nvcc gives each device function and variable a host symbol of the same name.
                if name not in found or (missing.fatal and not found[name][0].fatal):
                    found[name] = missing, by_driver
        return found

    def _has_device_runtime(self, by_driver: bool) -> bool:
        """nvlink prunes cudadevrt where none of its architectures needs it, so the driver lacks it."""
        return self.is_given_device_runtime and not (by_driver and self.architectures)

    @cached_property
    def _host_info(self) -> HostInfo:
        return HostInfo((file for given in self.inputs if not given.host_only for file in given.objects), self.command)

    @cached_property
    def needs_device_runtime(self) -> bool:
        """Whether device code calls it. Else nvlink leaves it out, unless there is no real architecture to tell by."""
        return any(
            device_symbols.is_of_device_runtime(name)
            for taken in map(self.taken_by_nvlink, self.architectures or ())
            for fatbin, image in self._readable(taken).items()
            if not fatbin.is_device_runtime
            for name in fatbin.code(image).undefined
        )

    @cached_property
    def nvlink_input_ids(self) -> set[str]:
        """The module ids that the command's own device link will cover."""
        fatbins = self.device_objects if self.runs_nvlink else {}
        with_runtime = self.architectures == [] or self.needs_device_runtime
        ids = {fatbin.module_id for fatbin in fatbins if with_runtime or not fatbin.is_device_runtime}
        return ids - self._covered_ids

    @cached_property
    def output_link_ids(self) -> set[str]:
        """Those that any device link in the output will cover."""
        return self.nvlink_input_ids.union(*(file.linked_ids.values() for file in self.device_link_objects))

    @cached_property
    def nvlink_runs(self) -> list[NvlinkRun]:
        """One for each architecture. Where those are not known, one for the newest that all the objects have."""
        if not (self.runs_nvlink if self.command else self.has_loose_objects):
            return []
        from cudalint.model.link.nvlink import NvlinkRun, Unit

        runs = []
        for arch in self._common_architecture() if self.architectures is None else self.architectures:
            taken = self.taken_by_nvlink(arch)
            units = [
                Unit(self.device_objects[fatbin], fatbin, image, taken[fatbin].kind == "lto")
                for fatbin, image in self._readable(taken).items()
                if not fatbin.is_device_runtime
            ]
            units += [copy(unit) for unit in units if unit.file in self.repeated_objects]
            targets = self.command.targets if self.command else [unit.image.target for unit in units]
            is_specific = any(target.endswith((f"_{arch}a", f"_{arch}f")) for target in targets or ())
            runs.append(NvlinkRun(units, self._host_info, is_specific, self.toolkit))
        return runs

    def _common_architecture(self) -> list[int]:
        own = [
            {image.arch for image in fatbin.images} for fatbin in self.device_objects if not fatbin.is_device_runtime
        ]
        return sorted(set.intersection(*own))[-1:] if len(own) > 1 else []


def _searched_with(position: int, given: Input) -> int:
    """The same number for the inputs that are searched as one."""
    return given.group or given.lazy or -position - 1
