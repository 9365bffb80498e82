"""Which rules have anything to judge. Importing the others would take a tenth of a small check."""

from cudalint.binary import Module
from cudalint.model.scene import Scene
from cudalint.results.catalogue import rule_names
from cudalint.support.context import current_run

_OF_LINKS = (
    "device-link-limit",
    "device-link-toolkit",
    "device-symbol-mismatch",
    "duplicate-device-link",
    "duplicate-device-symbol",
    "link-dependency-not-found",
    "lto-without-cudadevrt",
)
_OF_DEVICE_LINKS = (
    "device-link-arch",
    "device-symbol-in-shared-library",
    "ptx-only-libraries",
    "shared-device-link",
)
_OF_PACKAGES = ("build-machine-rpath", "bundled-driver", "missing-cuda-library", "overwritten-file")
_OF_GPUS = ("empty-kernel", "jit-only", "no-kernel-image", "old-runtime-compiler", "ptx-too-new", "wrong-processor")
_OF_DRIVERS = ("driver-mismatch", "driver-too-old")


def applicable_rules(scene: Scene) -> list[str]:
    settings = scene.settings
    links_device_code = _links_device_code(scene)
    subjects: dict[tuple[str, ...], object] = {
        _OF_LINKS: scene.links,
        _OF_DEVICE_LINKS: links_device_code,
        ("undefined-device-symbol",): links_device_code or settings.gpus,
        ("device-symbol-out-of-reach",): scene.is_build_step,
        _OF_PACKAGES: scene.groups,
        _OF_GPUS: settings.gpus,
        _OF_DRIVERS: settings.machines(),
        ("no-device-code",): settings.require_device_code,
        ("require-max-driver",): settings.max_driver is not None,
        ("require-max-size",): settings.max_size is not None,
        ("require-ptx",): settings.require_ptx,
        ("require-targets",): settings.require_targets,
    }
    idle = {rule for rules, present in subjects.items() if not present and current_run().shortcuts for rule in rules}
    return [name for name in rule_names() if name not in idle and (settings.rules is None or name in settings.rules)]


def _links_device_code(scene: Scene) -> bool:
    """Whether a device link has run or is yet to. Anything but plain modules may have a part in one."""
    if scene.links or scene.is_build_step or not all(isinstance(binary, Module) for binary in scene.binaries):
        return True
    modules = {*scene.binaries, *(module for _, module in scene.modules())}
    return any(isinstance(module, Module) and (module.object_ids or module.linked_ids) for module in modules)
