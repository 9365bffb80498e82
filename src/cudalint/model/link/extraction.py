"""The host linker's walk over its inputs."""

from collections.abc import Iterable, Sequence

from cudalint.binary import Module, ObjectFile


class Extraction:
    def __init__(self, needed: Iterable[str], defined: Iterable[str]) -> None:
        self.objects: dict[ObjectFile, None] = {}
        self.libraries: list[Module] = []
        self.needed = set(needed)
        self._defined = set(defined)

    def add(self, files: Sequence[ObjectFile]) -> set[str]:
        """Take these objects, and return what they newly need."""
        self.objects.update(dict.fromkeys(files))
        self._defined.update(name for file in files for name in file.definitions)
        new = {name for file in files for name in file.references} - self.needed
        self.needed |= new
        return new

    def has_use_for(self, library: Module) -> bool:
        # An object compiled with -flto lists its undefined symbols elsewhere.
        if "__gnu_lto_slim" in self._defined:
            return True
        others = (other.dynamic.imports for other in self.libraries if other is not library)
        return not library.dynamic.export_names.isdisjoint(self.needed.union(*others) - self._defined)

    def search(self, members: Sequence[ObjectFile]) -> None:
        """Take the members that define what is needed, and that no library so far supplies."""
        offers = {name: member for member in reversed(members) for name in member.definitions}
        by_libraries = {name for library in self.libraries for name in library.dynamic.imports} if offers else set()
        position = {member: number for number, member in enumerate(members)}
        waiting = offers.keys() & (self.needed | by_libraries)
        while waiting:
            names, waiting = sorted(waiting, key=lambda name: position[offers[name]]), set()
            for name in names:
                if name not in self._defined and not any(lib.dynamic.exported(name) for lib in self.libraries):
                    waiting |= offers.keys() & self.add([offers[name]])
