"""What the paths on a command line turn out to hold."""

from typing import Literal, NamedTuple

from cudalint.formats.source import ZipMember
from cudalint.results.findings import Skipped

NOT_FOUND = "no such file or directory"
DANGLING = "a link to a file that does not exist"
NO_MATCH = "no binary or package matches this pattern"


class InputFile(NamedTuple):
    path: str
    """Where it lies on disk: for a package member, in a temporary folder."""
    name: str
    """What the report calls it, such as `pkg.whl!lib/libfoo.so`."""
    member: ZipMember | None = None
    """Where it is read from, if it was left in its package. Then nothing lies at `path`."""


class Package(NamedTuple):
    """What a wheel, a conda package or an installed distribution says about itself."""

    name: str
    requires: tuple[str, ...]
    """As written: `Requires-Dist` lines, or conda's `depends`."""
    version: str = ""
    kind: Literal["wheel", "conda"] = "wheel"
    optional: tuple[str, ...] = ()
    """conda's `constrains`. A wheel's optional needs are among `requires`, with a marker."""
    installed: bool = False
    """Whether an installer put it on this machine, so that what this machine has is what it will get."""
    record: str = ""
    """The path of its METADATA file, or of conda's JSON file."""
    environment: str = ""
    """The prefix that it is installed in, if all the packages there are being checked."""
    displaced: tuple[tuple[str, Package], ...] = ()
    """Its binaries that another package lists with other contents, each with that package."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class System(NamedTuple):
    """The file system of a container image, as far as it was unpacked."""

    root: str
    """Absolute paths and absolute links count from here."""
    library_paths: tuple[str, ...] = ()
    """The image's LD_LIBRARY_PATH, as it is spelled inside the image."""


class Collection(NamedTuple):
    """The binaries of a directory or a package. Each root among them starts a process of its own."""

    name: str
    root: str
    files: tuple[InputFile, ...]
    package: Package | None = None
    origin: str = ""
    """The folder or package that it was found in. The distributions of one environment share theirs."""
    packed: bool = False
    """Whether it came as an archive, and so is meant for other machines."""
    system: System | None = None
    """The image that it lies in."""


class Inputs:
    def __init__(self) -> None:
        self.named: list[InputFile] = []
        self.collections: list[Collection] = []
        self.skipped: list[Skipped] = []
        self.names: dict[str, str] = {}
        """The report's name for each unpacked file, by its path on disk."""
