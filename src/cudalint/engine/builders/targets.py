"""Which target of a CMake or Meson build made a file, read from the files that the generator wrote."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from cudalint.binary import Binary
from cudalint.formats.build_files import read_build
from cudalint.formats.source import Source
from cudalint.support.context import current_run
from cudalint.support.errors import InputError
from cudalint.support.patterns import split_member

if TYPE_CHECKING:
    from cudalint.formats.build_files.graph import Step

_CMAKE_OBJECTS = re.compile(r".*CMakeFiles/([\w.+-]+)\.dir(?:/|$)")


class Target(NamedTuple):
    system: Literal["cmake", "meson"]
    name: str
    has_cuda_language: bool = True
    """False under FindCUDA, and where nvcc poses as the C++ compiler, as in Kokkos."""


class _Product(NamedTuple):
    target: Target
    inputs: list[str]
    """The objects and archives that go into it."""


def target_of(binary: Binary) -> Target | None:
    """For a member of an archive, the target that compiled it, which may be an object library."""
    path = os.path.realpath(binary.path)
    member = split_member(binary.name)[1]
    sources = [file for file in objects_in(binary) if os.path.basename(file) == member] if member else []
    return target_at(sources[0] if len(sources) == 1 else path)


def target_at(path: str) -> Target | None:
    if product := _products_around(path).get(path):
        return product.target
    if folder := _CMAKE_OBJECTS.match(path.replace(os.sep, "/")):
        known = (product.target for product in _products_around(path).values())
        return next(known, Target("cmake", ""))._replace(system="cmake", name=folder[1])
    # Meson keeps the objects of a file in a folder named after it.
    owners = (_products_around(path).get(folder.removesuffix(".p")) for folder in folders_above(path))
    return next((owner.target for owner in owners if owner), None)


def objects_in(binary: Binary) -> list[str]:
    """The paths of the objects that its link was offered, in static libraries too."""
    path = os.path.realpath(binary.path)
    products = _products_around(path)
    found, waiting = {path: None}, [path]
    for file in waiting:
        new = [given for given in products[file].inputs if given not in found] if file in products else []
        found.update(dict.fromkeys(new))
        waiting += new
    return [file for file in found if file.endswith(".o")]


def folders_above(path: str) -> Iterator[str]:
    while (folder := os.path.dirname(path)) != path:
        yield folder
        path = folder


def text_of(path: str) -> str:
    """Empty if it cannot be read: that costs a fix its wording, and changes no verdict."""
    try:
        return os.fsdecode(Source.open(path, path).whole())
    except InputError:
        return ""


def _products_around(path: str) -> dict[str, _Product]:
    return current_run().once(_products_from, os.path.dirname(path))


def _products_from(folder: str) -> dict[str, _Product]:
    """Of the nearest build folder, from this one upward; or else of those beside it."""
    for root in (folder, *folders_above(folder)):
        if os.path.isfile(os.path.join(root, "CMakeCache.txt")):
            return current_run().once(_cmake_products, root)
        if os.path.isdir(os.path.join(root, "meson-info")):
            return current_run().once(_meson_products, root)
    # Some projects have CMake put their files into the source folder, or into its lib or bin.
    patterns = (
        os.path.join(glob.escape(top), "*build*", "CMakeCache.txt") for top in (folder, os.path.dirname(folder))
    )
    roots = sorted(os.path.dirname(cache) for pattern in patterns for cache in glob.glob(pattern))
    return {path: product for root in roots for path, product in current_run().once(_cmake_products, root).items()}


def _cmake_products(root: str) -> dict[str, _Product]:
    has_cuda = "\nCMAKE_CUDA_FLAGS_DEBUG:STRING=" in text_of(f"{root}/CMakeCache.txt")
    return {
        step.output: _Product(Target("cmake", named[1], has_cuda), step.static_inputs)
        for step in _steps(root)
        if (step.is_link or step.static_inputs)
        and (named := _CMAKE_OBJECTS.match(step.target_folder.replace(os.sep, "/")))
    }


def _meson_products(root: str) -> dict[str, _Product]:
    import json

    try:
        # The folder may have been moved, or made in a container.
        made_in = json.loads(text_of(f"{root}/meson-info/meson-info.json"))["directories"]["build"]
        names = {
            _under(root, os.path.relpath(file, made_in)): str(target["name"])
            for target in json.loads(text_of(f"{root}/meson-info/intro-targets.json"))
            for file in target["filename"]
        }
    except ValueError, LookupError, TypeError, RecursionError:
        return {}
    links = (step for step in _steps(root) if step.is_link and step.output in names)
    return {step.output: _Product(Target("meson", names[step.output]), step.static_inputs) for step in links}


def _steps(root: str) -> Iterable[Step]:
    """Empty if they cannot be read, as for `text_of`."""
    try:
        return read_build(root).steps.values()
    except InputError:
        return ()


def _under(root: str, path: str) -> str:
    return os.path.normpath(os.path.join(root, path))
