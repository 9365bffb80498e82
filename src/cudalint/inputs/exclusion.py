"""Which files the user does not want checked."""

import os
import re
from collections.abc import Sequence
from fnmatch import translate


class Exclusion:
    """A pattern matches a file, or any folder or package above it, at any depth unless it is absolute."""

    def __init__(self, patterns: Sequence[str]) -> None:
        absolute = [_slashed(pattern) for pattern in patterns if os.path.isabs(pattern)]
        relative = [
            "*/" + _slashed(pattern) for pattern in patterns if pattern and not os.path.isabs(pattern)
        ]
        self._absolute = _compile(absolute)
        self._relative = _compile(relative)

    def __contains__(self, name: str) -> bool:
        if self._relative and self._relative.match(f"/{_slashed(name)}/"):
            return True
        return bool(self._absolute and self._absolute.match(_slashed(os.path.abspath(name)) + "/"))


def _slashed(name: str) -> str:
    # "[!" is a pattern's negated class, not the way into a package.
    return re.sub(r"(?<!\[)!", "/", name.replace(os.sep, "/")).removeprefix("./").rstrip("/")


def _compile(patterns: list[str]) -> re.Pattern[str] | None:
    # "**" also stands for no folder at all.
    variants = {variant for pattern in patterns for variant in (pattern, pattern.replace("/**/", "/"))}
    return (
        re.compile("|".join(translate(variant + "/*") for variant in sorted(variants))) if variants else None
    )
