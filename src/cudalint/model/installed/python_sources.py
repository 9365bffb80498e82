"""What a package's Python files show of its import. They are read as text, and never run."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from textwrap import dedent

from cudalint.inputs.package_records import READ_ERRORS, read_record, read_text
from cudalint.inputs.records import Package

# Only a statement that is not indented is sure to run. Parsing the files would take twenty times as long.
_IMPORT = re.compile(r"^(?:import +([^\n#;]+)|from +([\w.]+) +import +(\([^)]*\)|[^\n#;]+))", re.MULTILINE)
_TRY = re.compile(r"^try:.*\n((?:[ \t].*\n|\n)+)except.*\n((?:[ \t].*\n|\n)+)", re.MULTILINE)
_LOADS_LIBRARIES = re.compile(r"CDLL\(|LoadLibrary\(|load_library\(|load_nvidia_dynamic_lib\(")
_IN_SITE = re.compile(r"(?:^|.*/(?:site|dist)-packages/)(?!.*-packages/)(\w+(?:/\w+)*)(?:\.py|(?:\.[\w-]+)?\.so)")


class PythonSources:
    def __init__(self, package: Package) -> None:
        self._package = package

    @cached_property
    def _files(self) -> dict[str, str]:
        """The path of each module, source or extension, by its dotted name. A package is `name.__init__`."""
        root = os.path.dirname(os.path.dirname(self._package.record))
        files: dict[str, str] = {}
        with suppress(*READ_ERRORS):
            for listed in read_record(self._package.record)[1] or ():
                if listed.path.endswith((".py", ".so")) and (match := _IN_SITE.fullmatch(listed.path)):
                    name, path = match[1].replace("/", "."), os.path.join(root, listed.path)
                    # Python prefers an extension to a source of the same name.
                    files[name] = path if path.endswith(".so") else files.get(name, path)
        return files

    @property
    def exist(self) -> bool:
        return any(path.endswith(".py") for path in self._files.values())

    @cached_property
    def _entry_points(self) -> list[str]:
        """Its outermost packages and modules. A folder without `__init__.py` is a namespace, and is looked into."""
        packages = {name.removesuffix(".__init__") for name in self._files if name.endswith(".__init__")}
        outermost = [name for name in packages if packages.isdisjoint(_parents(name))]
        return sorted([*outermost, *(name for name in self._files if "." not in name)])

    @cached_property
    def _imported(self) -> dict[str, str]:
        """The text of each file that its import is sure to run, by its path; empty for an extension."""
        texts: dict[str, str] = {}
        pending = list(self._entry_points)
        seen = set(pending)
        while pending:
            name = pending.pop()
            name = f"{name}.__init__" if f"{name}.__init__" in self._files else name
            if path := self._files.get(name):
                texts[path] = _text(path)
                wanted = {part for one in _imports(texts[path], name) for part in (one, *_parents(one))}
                pending += wanted - seen
                seen |= wanted
        return texts

    def imports(self, path: str) -> bool:
        """Whether importing the package imports this extension."""
        return path in self._imported

    def name(self, file_name: str) -> bool:
        """Whether code that the import runs spells out this file's name."""
        pattern = re.compile(rf"""["'/]{re.escape(file_name)}["']""")
        return any(file_name in text and pattern.search(text) for text in self._imported.values())

    @cached_property
    def load_libraries(self) -> bool:
        """Whether any of them opens a library by itself. A helper for that is often imported inside a function."""
        return any(_LOADS_LIBRARIES.search(_text(path)) for path in self._outermost_first())

    def import_project(self, project: str) -> bool:
        pattern = re.compile(rf"^\s*(?:import|from) +{re.escape(project)}\b", re.MULTILINE)
        return any(pattern.search(_text(path)) for path in self._outermost_first())

    @cached_property
    def share_symbols(self) -> bool:
        """Whether any of them opens a library so that later ones see its symbols."""
        return any("RTLD_GLOBAL" in _text(path) for path in self._outermost_first())

    def opened_globally(self, stem: str) -> bool:
        """Whether its outermost `__init__.py` names this library, and opens some with RTLD_GLOBAL."""
        return any(f'"{stem}' in text and "RTLD_GLOBAL" in text for text in self._entry_texts)

    @cached_property
    def _entry_texts(self) -> list[str]:
        return [_text(self._files.get(f"{name}.__init__", "")) for name in self._entry_points]

    def _outermost_first(self) -> list[str]:
        return sorted(self._files.values(), key=lambda path: (path.count("/"), not path.endswith("__init__.py")))


def _text(path: str) -> str:
    try:
        return read_text(path) if path.endswith(".py") else ""
    except READ_ERRORS:
        return ""


def _parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]


def _imports(text: str, module: str) -> Iterator[str]:
    """The dotted names that a module's text imports, or may: `from a import b` can mean the module `a.b`."""
    for plain, origin, names in _IMPORT.findall(_TRY.sub(_without_harmless_try, text)):
        if plain:
            yield from _first_words(plain)
            continue
        if levels := len(origin) - len(origin.lstrip(".")):
            origin = ".".join(filter(None, (*module.split(".")[:-levels], origin[levels:])))
        yield origin
        yield from (f"{origin}.{name}" for name in _first_words(names.strip("()")))


def _without_harmless_try(block: re.Match[str]) -> str:
    """A handler that raises again makes nothing optional."""
    return dedent(block[1]) if re.search(r"^raise\b", dedent(block[2]), re.MULTILINE) else ""


def _first_words(names: str) -> list[str]:
    return [item.split()[0] for item in re.sub(r"#.*", "", names).split(",") if item.split()]
