"""Opens a package's or a folder's cubins on all cores."""

from collections.abc import Mapping

from cudalint.binary.device_file import CubinFacts, CubinFile
from cudalint.binary.opening import binary_in
from cudalint.formats.source import Source
from cudalint.support.errors import InputError
from cudalint.support.parallel import in_parallel

_COST_OF_PARSING = 64 * 1024  # Against unpacking one byte.


def open_cubins(sources: Mapping[str, Source]) -> dict[str, CubinFile]:
    """By path. What turns out to be anything but a sound cubin is left out, to be opened as any other file."""

    def facts_of(path: str) -> CubinFacts | None:
        try:
            binary = binary_in(sources[path], path, sources[path].name)
            return binary.facts if isinstance(binary, CubinFile) else None
        except InputError:
            return None

    cubins = {}
    for path, facts in zip(sources, in_parallel(facts_of, list(sources), _COST_OF_PARSING * len(sources)), strict=True):
        if facts:
            cubins[path] = CubinFile(sources[path], path)
            cubins[path].facts = facts
    return cubins
