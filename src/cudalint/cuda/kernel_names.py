"""What a kernel's name tells of the GPUs that it is meant for."""

import re

_GENERATIONS = {"maxwell": 5, "pascal": 6, "volta": 7, "turing": 7, "ampere": 8, "hopper": 9, "blackwell": 10}
_CAPABILITY = re.compile(r"sm_?(1[0-2]\d|\d\d)")


def gpus_named_in(kernel: str) -> set[int]:
    """The major versions of the architectures that it mentions."""
    name = kernel.lower()
    numbers = {int(number) // 10 for number in _CAPABILITY.findall(name)}
    return numbers | {major for word, major in _GENERATIONS.items() if word in name}
