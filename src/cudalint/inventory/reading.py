"""Opens every binary that some paths hold, so that one bad file never hides the others."""

from collections.abc import Callable, Iterator

from cudalint.binary import Archive, Binary, open_binary
from cudalint.inputs.records import Inputs, Package
from cudalint.results.findings import Skipped
from cudalint.support.context import current_run
from cudalint.support.errors import ForeignFileError, InputError


def read_each[Result](inputs: Inputs, read: Callable[[Binary, Package | None], Result]) -> Iterator[Result]:
    """What `read` makes of each binary. Those that fail are added to `inputs.skipped`."""
    files = [(file, None) for file in inputs.named] + [
        (file, collection.package) for collection in inputs.collections for file in collection.files
    ]
    for number, (file, package) in enumerate(files):
        current_run().report("Reading", number, len(files))
        try:
            binary = open_binary(*file)
            with current_run().scope():
                result = read(binary, package)
            binary.source.require_unchanged()
        except InputError as error:
            if number < len(inputs.named) or not isinstance(error, ForeignFileError):
                inputs.skipped.append(Skipped(error.path, error.cause))
            continue
        for member in binary.unreadable_members if isinstance(binary, Archive) else ():
            inputs.skipped.append(Skipped(member.path, member.cause))
        for fatbin in binary.fatbins:
            if fatbin.container.damage:
                inputs.skipped.append(Skipped(fatbin.source.name, f"a fatbin is damaged: {fatbin.container.damage}"))
                break
        yield result
