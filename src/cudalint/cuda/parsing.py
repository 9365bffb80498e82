"""GPUs and drivers, as people and build systems spell them."""

import re
from functools import cache

from cudalint.cuda.compatibility import Driver, Gpu, branch_for_runtime, branch_for_toolkit, current_gpus, future_gpu
from cudalint.cuda.data import chips, toolkits
from cudalint.cuda.machine import kernel_module_version
from cudalint.support.errors import UsageError

_NUMBER = r"(?:sm|compute|cc)?_?(\d\d?)\.?(\d)[af]?"
# Words that do not change the capability: brands, boards, memory sizes, and what a build does for the target.
_NOISE = (
    r"nvidia|geforce|tesla|jetson|agx|nx|ti|super|d|v2|laptop|mobile|gpu|series|generation|lovelace|sff|server|nvgpu"
    r"|workstation|edition|maxq|with|design|nvl|pcie|sxm\d?|hbm\d?e?|3e|dgxs|ac|\d+gb?|\d+[qc]|grid|mig|\dg\.\d+gb"
    r"|developer|kit|real|virtual|ptx|sm|compute|cc"
)
_WITH_PTX = r"(?i)(?<![\w.])(?:sm_|compute_)?(\d\d?)\.?(\d)\s*(?:\+\s*ptx|-virtual)"
_LONGEST_NAME = 4
_BRANCHES = range(300, 1000)
_JETSON_BRANCH, _JETSON_WITH_12_6 = 540, 4


def parse_gpus(text: str) -> tuple[Gpu, ...]:
    """Read product names, capabilities, or CMake's or PyTorch's architectures, each perhaps with `@driver`."""
    found: dict[object, Gpu] = {}
    for item in re.split(r"[;,]", text):
        names, at, version = item.partition("@")
        driver = parse_driver(version) if at else None
        for gpu in _parse_item(names.strip()):
            found.setdefault((gpu.capability, gpu.processor, driver), gpu._replace(driver=driver))
    if with_ptx := [int(major + minor) for major, minor in re.findall(_WITH_PTX, text)]:
        found[None] = Gpu(future_gpu().capability, f"GPUs after sm_{max(with_ptx)} (+PTX)", after=max(with_ptx))
    if not found:
        raise UsageError(f"no GPU is named in {text!r}; give one such as H100, sm_90 or 9.0")
    return tuple(found.values())


def _words(text: str) -> list[str]:
    text = text.lower().replace("max-q", "maxq").replace("all-major", "allmajor")
    text = re.sub(r"(?<=\d) (?=gb\b)|\bquadro (?!rtx)", "", text)
    words = (re.sub(r"(?<=\d)(ti|super)$|(?<=\d{4})d$", "", word) for word in re.split(r"[\s\-+\"'()]+", text))
    return [word for word in words if word and not re.fullmatch(_NOISE, word)]


@cache
def _names() -> dict[str, tuple[Gpu, ...]]:
    names: dict[str, tuple[Gpu, ...]] = {}
    for chip in sorted(set(chips().values())):
        if chip.products:
            generation = chip.generation.lower() + ("tegra" if chip.tegra else "")
            names[generation] = (*names.get(generation, ()), Gpu(chip.capability, chip.products[0]))
    for chip in chips().values():
        for product in chip.products:
            key = "".join(_words(product))
            names[key] = (Gpu(chip.capability, product),)
            if model := re.fullmatch(r"[rg]tx(a?\d{4}(?:ada)?)", key):
                names[model[1]] = names[key]
    # What `-arch=all` covers depends on the toolkit; every one of them covers the GPUs of today's drivers.
    names["all"] = current_gpus()
    lowest = {gpu.capability // 10: gpu for gpu in reversed(current_gpus())}
    names["allmajor"] = names["common"] = tuple(sorted(lowest.values()))
    return names


def _parse_item(item: str) -> list[Gpu]:
    """Spaces both separate GPUs and stand within names, so the longest name wins."""
    words = _words(item)
    if item and not words:
        raise _unknown(item)
    found: list[Gpu] = []
    while words:
        for length in range(min(len(words), _LONGEST_NAME), 0, -1):
            if gpus := _names().get("".join(words[:length]).replace("_", "")):
                del words[:length]
                # "RTX PRO 6000 Blackwell" is one GPU, not a whole generation beside it.
                if words[:1] == [chips()[gpus[0].capability].generation.lower()]:
                    del words[0]
                break
        else:
            word = words.pop(0)
            if word.isdecimal() and found and found[-1].name != f"sm_{found[-1].capability}":
                raise UsageError(f"cannot tell what {word} means in {item!r}; write {word}GB, or a comma before it")
            gpus = _native_gpus() if word == "native" else (_by_number(word, item),)
        found += gpus
    return found


def _by_number(word: str, item: str) -> Gpu:
    if match := re.fullmatch(_NUMBER, word):
        capability = int(match[1]) * 10 + int(match[2])
        newest_generation = max(chips().values(), key=lambda chip: chip.capability).generation
        open_from = min(chip.capability for chip in chips().values() if chip.generation == newest_generation)
        # Without its prefix, a number that no GPU has is more likely a CUDA version.
        if capability in chips() or (open_from <= capability < 2 * max(chips()) and word[0].isalpha()):
            return Gpu(capability, f"sm_{capability}")
    raise _unknown(item)


def _unknown(item: str) -> UsageError:
    from difflib import get_close_matches

    spellings = {"".join(_words(name)): name for chip in chips().values() for name in chip.products}
    spellings |= {chip.generation.lower(): chip.generation for chip in chips().values()}
    spellings |= {f"sm_{number}": f"sm_{number}" for number in chips()}
    spellings |= {name: name for name in ("native", "all", "all-major")}
    typed = "".join(_words(item))
    if number := re.fullmatch(_NUMBER, typed):
        wanted = int(number[1] + number[2])
        nearest = [f"sm_{known}" for known in sorted(chips(), key=lambda known: abs(known - wanted))[:3]]
    else:
        nearest = [spellings[key] for key in get_close_matches(typed, spellings, n=3, cutoff=0.5)]
    advice = f"did you mean {', '.join(nearest)}? " if nearest else ""
    return UsageError(f"unknown GPU {item!r}; {advice}Any GPU works by its compute capability, such as sm_90 or 9.0")


def parse_driver(text: str) -> Driver:
    """Read a branch (580, R580), a version (535.104.05), nvidia-smi's CUDA version (12.4), or `native`."""
    version = text.strip().lower()
    if version == "native":
        version = kernel_module_version() or _ask_nvidia_smi("driver_version")[0]
    match = re.fullmatch(r"(?:r|v|cuda[ -]?)?((\d{1,4})(?:\.(\d{1,4}))?(?:\.\d{1,4})?)", version)
    if match and int(match[2]) == _JETSON_BRANCH:  # JetPack 6 keeps one number for the drivers of CUDA 12.2 and 12.6.
        return Driver(branch_for_toolkit((12, 6 if int(match[3] or 0) >= _JETSON_WITH_12_6 else 2)) or 0, match[1])
    if match and int(match[2]) in _BRANCHES:
        return Driver(int(match[2]), match[1])
    if match and match[3] and (branch := branch_for_toolkit((int(match[2]), int(match[3])))):
        return Driver(max(branch, branch_for_runtime(int(match[2])) or 0))
    newest = max(toolkit.branch or 0 for toolkit in toolkits())
    raise UsageError(
        f"unknown driver {text!r}; give a branch such as {newest}, a version such as 535.104.05, or native"
    )


def _native_gpus() -> tuple[Gpu, ...]:
    found = []
    for line in _ask_nvidia_smi("compute_cap,name"):
        capability, _, name = line.partition(",")
        if not (match := re.fullmatch(_NUMBER, capability.strip())):
            raise UsageError(f"native: nvidia-smi gave no compute capability, but {line!r}; name the GPU instead")
        found.append(Gpu(int(match[1] + match[2]), name.strip().removeprefix("NVIDIA ")))
    return tuple(found)


def _ask_nvidia_smi(fields: str) -> list[str]:
    import subprocess

    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except FileNotFoundError:
        raise UsageError("native: this machine has no NVIDIA driver (nvidia-smi was not found)") from None
    except OSError, subprocess.SubprocessError:
        answer = ""
    if not answer.strip():
        raise UsageError("native: nvidia-smi found no GPU on this machine")
    return answer.strip().splitlines()
