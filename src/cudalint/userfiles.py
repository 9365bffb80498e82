"""Reading and writing the user's own files: config, baselines and reports."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cudalint.errors import UsageError


def read_bytes(path: str) -> bytes:
    with _naming_the_file(path, "read"):
        return Path(path).read_bytes()


def write_text(path: str, text: str) -> None:
    """Write in place, so that the path may also be a pipe or a device."""
    with _naming_the_file(path, "written"):
        _prepare(Path(path))
        Path(path).write_bytes(text.encode())


def write_atomically(path: str, text: str) -> None:
    """Leave the old file or the new one, never a part of either."""
    if os.path.exists(path) and not os.path.isfile(path):
        write_text(path, text)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with _naming_the_file(path, "written"):
        _prepare(target)
        try:
            with draft.open("wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _prepare(target: Path) -> None:
    # In `--write-baseline libfoo.so main` the user forgot the file name. That must not cost the library.
    if target.is_file():
        with target.open("rb") as file:
            start = file.read(4096)
        is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
        if (b"\0" in start and not is_utf16) or start.startswith(b"!<") or target.suffix == ".ptx":
            raise OSError("it is a binary; name a file for the output")
    target.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _naming_the_file(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: cannot be {verb}: {(error.strerror or str(error)).lower()}") from None
