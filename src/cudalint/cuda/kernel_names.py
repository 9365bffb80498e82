"""What a kernel's name tells of the GPUs that it is meant for."""

import re

_GENERATIONS = {"maxwell": 5, "pascal": 6, "volta": 7, "turing": 7, "ampere": 8, "hopper": 9, "blackwell": 10}
_CAPABILITY = re.compile(r"(?:(?i:sm_?)|_cc(?=\d+(?![0-9a-f])))(1[0-2]\d|\d\d)")
"""As in `gemm_sm90` and `apply_cc107`. A hash in a name may also start with `cc`."""


def gpus_named_in(kernel: str) -> set[int]:
    """The major versions of the architectures that it mentions."""
    numbers = {int(number) // 10 for number in _CAPABILITY.findall(kernel)}
    return numbers | {major for word, major in _GENERATIONS.items() if word in kernel.lower()}
