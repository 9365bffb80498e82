from collections.abc import Iterator

from cudalint.binary import Module
from cudalint.model.runtime import is_runtime_name
from cudalint.model.scene import Scene
from cudalint.rules.match import Match


def check(scene: Scene) -> Iterator[Match]:
    for program in scene.programs:
        first_user: dict[str, tuple[Module, str]] = {}
        for module in program.process.chains:
            for name in filter(is_runtime_name, module.dynamic.needed):
                if major := name.partition(".so.")[2].partition(".")[0]:
                    first_user.setdefault(major, (module, name))
        if len(first_user) > 1:
            places = [(module, f"needs {name}") for module, name in first_user.values()]
            yield Match("mixed", places, subjects=sorted(first_user), process=program.process)
