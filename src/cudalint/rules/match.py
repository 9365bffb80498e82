"""What a rule yields, and the few parts of it that several rules share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from cudalint.binary import Binary, Module
from cudalint.cuda import Gpu
from cudalint.model.driver.driver_floor import runtime_major
from cudalint.model.load.loader import Process
from cudalint.model.runtime.program import Program
from cudalint.results.findings import SymptomKind

MISSING_KERNEL_ERRORS = (98, 400)
"""What the launch of an unregistered kernel gives: the first up to CUDA 11, mostly the second since."""
type Place = tuple[Binary, str]
"""A binary, and its part in the matter."""


class Match(NamedTuple):
    case: str
    """Its entry on the rule's page."""
    places: Sequence[Place]
    """The page calls the first `{file}` and the second `{other}`."""
    symbols: Iterable[str] = ()
    """`{symbols}` on the page."""
    subjects: Iterable[str] = ()
    """`{subjects}` on the page. With the rule and the files, they identify the finding in a baseline."""
    values: Mapping[str, object] = {}
    """Anything else that the page's templates name."""
    errors: Iterable[int] = ()
    process: Process | None = None
    """The process in which the places meet, so that the finding can say what was assumed about it."""
    symptom: SymptomKind | None = None
    """In place of the page's."""
    gpus: Sequence[Gpu] = ()
    """The machines that it is about, where the subjects do not name them."""
    site: int | None = None
    """The address of the faulty call in the first place, for its source line."""
    doubt: str = ""
    """What has to be assumed for the fault to show. It makes an error a warning."""


def in_two_parts(files: Sequence[Place], others: Sequence[Place]) -> list[Place]:
    """Places in such an order that `{file}` is one of the first kind, and `{other}` one of the second."""
    return [*files[:1], *others, *files[1:]]


def load_errors(binary: Binary, errors: Collection[int]) -> set[int]:
    """Under eager loading, CUDA 12 reports most failures to load an image as error 400."""
    return {*errors, *([400] if errors and (runtime_major(binary) or (binary.toolkit or (0,))[0]) == 12 else ())}


def runtime_of(program: Program, module: Module) -> str:
    runtime = program.runtimes.of(module)
    if runtime is module:
        return "has its own static CUDA runtime"
    if isinstance(runtime, Module):
        return f"uses the runtime in {runtime.dynamic.soname or runtime.name}"
    return f"uses the runtime in {runtime}" if runtime else "has no CUDA runtime"
