from collections.abc import Iterable, Iterator

from cudalint.binary import Fatbin
from cudalint.model.driver.images import LINK_FAILED
from cudalint.model.link.registration import disturbances
from cudalint.model.scene import Scene
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match, in_two_parts

# Later runtimes survive a broken link of cudadevrt alone.
_FIRST_TOLERANT_TOOLKIT = (12, 0)
_ERRORS = {"rdc": (*MISSING_KERNEL_ERRORS, LINK_FAILED), "cuda-11": (LINK_FAILED,), "latent": ()}
_STRAY = "holds cudadevrt, and its registration goes astray"


def check(scene: Scene) -> Iterator[Match]:
    for program, fault in scene.device_link_faults:
        if not fault.of_ptx_only_modules:
            continue
        fails = bool(fault.broken_links(scene.settings.gpus) or fault.launched)
        strays = (call.fatbin for call in fault.strays if call.fatbin)
        case = _case(fails, bool(fault.unloadable_links(scene.settings.gpus)), strays)
        places = in_two_parts(
            [(module, _STRAY) for module in fault.callers],
            [(module, "comes first in lookup order, and gets those calls") for module in fault.receivers],
        )
        yield Match(case, places, errors=_ERRORS[case], process=program.process)
    for link, _, found in disturbances(scene):
        if found.of_ptx_only_modules:
            strays = (fatbin for fatbin in found.library.fatbins if fatbin.is_device_runtime)
            case = _case(bool(found.lost) or found.is_broken, not found.has_cubins, strays)
            yield Match(case, [(found.library, _STRAY)], values={"other": link.output_name}, errors=_ERRORS[case])


def _case(fails: bool, is_linked_again: bool, strays: Iterable[Fatbin]) -> str:
    if fails:
        return "rdc"
    toolkit = next((fatbin.toolkit for fatbin in strays), None)
    return "cuda-11" if is_linked_again and toolkit and toolkit < _FIRST_TOLERANT_TOOLKIT else "latent"
