"""The misfits of a load that neither an absent library nor a host can explain."""

from cudalint.model.installed.loads import Load
from cudalint.model.load import providers
from cudalint.model.load.misfits import Misfit, misfits
from cudalint.model.scene import Scene
from cudalint.support.context import current_run


def faults_of(scene: Scene, load: Load) -> list[Misfit]:
    return current_run().once(_faults, scene, load)


def _faults(scene: Scene, load: Load) -> list[Misfit]:
    if load.is_complete and load.absences:  # The loader stops before it comes to the symbols.
        return []
    found = []
    for module in load.modules:
        if providers.is_system_library(module.soname) and module not in scene.checked:
            continue
        lacking = load.process.not_found_for(module)
        if not load.is_complete and (module not in scene.checked or providers.could_define_anything(lacking)):
            continue
        for misfit in misfits(load.process, module):
            names = tuple(name for name in misfit.symbols if _is_ours(scene, misfit, name, lacking))
            if names or (misfit.cause == "version" and not misfit.symbols):
                found.append(misfit._replace(symbols=names))
    return found


def _is_ours(scene: Scene, misfit: Misfit, name: str, lacking: list[str]) -> bool:
    """A library that was not found may hold it. In what the user builds, NVIDIA's symbols have a rule of their own."""
    library = providers.library_of(name)
    if misfit.cause == "version":
        return not library or scene.is_installed(misfit.user)
    if providers.could_define_anything(lacking) or misfit.user.dynamic.library_of_import(name) in lacking:
        return False
    if library:
        return scene.is_installed(misfit.user) and not providers.names_library(lacking, library)
    return misfit.supplier is not None or not lacking
