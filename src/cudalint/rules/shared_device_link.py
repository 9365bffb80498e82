from collections.abc import Iterator

from cudalint.binary.unit import is_device_runtime, source_file_of
from cudalint.model.driver import LINK_FAILED
from cudalint.model.scene import Scene
from cudalint.rules.match import MISSING_KERNEL_ERRORS, Match, runtime_of


def check(scene: Scene) -> Iterator[Match]:
    for program, fault in scene.device_link_faults:
        if fault.of_ptx_only_modules:
            continue
        elsewhere = all(call.module_id not in call.module.linked_ids.values() for call in fault.strays)
        if fault.launched or fault.broken_links:
            case = "other-runtime" if elsewhere else "twice"
        elif fault.unregistered or any(link.unit.has_kernels for link in fault.overrun):
            case = "latent"
        else:
            continue
        places = [
            *((module, f"holds the object, and {runtime_of(program, module)}") for module in fault.callers),
            *(
                (module, f"gets its registration, and {runtime_of(program, module)}")
                for module in fault.receivers
            ),
        ]
        ids = [call.module_id for call in fault.strays]
        sources = [
            "cudadevrt" if is_device_runtime(module_id) else source_file_of(module_id) for module_id in ids
        ]
        errors = (
            (*MISSING_KERNEL_ERRORS, *([LINK_FAILED] if fault.broken_links else ()))
            if case != "latent"
            else ()
        )
        kernels = [name for names in fault.unregistered.values() for name in names]
        yield Match(case, places, kernels, sources, errors=errors, process=program.process)
