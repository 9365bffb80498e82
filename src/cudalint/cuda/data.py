"""The tables of cuda.toml, read on first use."""

import os
from functools import cache
from typing import Any, NamedTuple

type Version = tuple[int, int]


class Chip(NamedTuple):
    """One compute capability."""

    capability: int
    generation: str
    since: Version
    until: Version | None
    last_branch: int | None
    tegra: bool
    products: tuple[str, ...]


class Toolkit(NamedTuple):
    version: Version
    ptx: Version
    branch: int | None


@cache
def tables() -> dict[str, Any]:
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), "cuda.toml"), "rb") as file:
        return tomllib.load(file)


def _version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


@cache
def chips() -> dict[int, Chip]:
    """Every known chip, under its number and under any former one."""
    found = {}
    for row in tables()["gpus"]:
        chip = found[row["capability"]] = Chip(
            capability=row["capability"],
            generation=row["generation"],
            since=_version(row["since"]),
            until=_version(row["until"]) if "until" in row else None,
            last_branch=row.get("last_branch"),
            tegra=row.get("tegra", False),
            products=tuple(row["products"]),
        )
        if "formerly" in row:
            found[row["formerly"]] = chip
    return found


@cache
def toolkits() -> tuple[Toolkit, ...]:
    return tuple(
        Toolkit(_version(row["version"]), _version(row["ptx"]), row.get("branch")) for row in tables()["toolkits"]
    )
