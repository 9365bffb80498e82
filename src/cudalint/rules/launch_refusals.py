"""What the five rules on refused launches share: one model answers for all of them."""

from collections.abc import Iterator

from cudalint.binary.host_file import HostFile
from cudalint.model.driver.driver_floor import runtime_major
from cudalint.model.launch.refusals import INVALID_CONFIGURATION, INVALID_VALUE
from cudalint.model.launch.refused import RefusedLaunch, verdicts
from cudalint.model.scene import Scene
from cudalint.rules.match import Match
from cudalint.support.phrases import listed

_WITHOUT_CONFIGURATION_ERROR = 13


def matches_of(rule: str, scene: Scene) -> Iterator[Match]:
    for file, verdict in verdicts(scene, rule).items():
        refused = [one for one in verdict.refused if one.refusal.rule == rule]
        # A launch is seen from its own function and from each caller, which may remove the doubt.
        sure = {(one.kernel, one.refusal.case) for one in refused if not one.refusal.doubt}
        alike: dict[object, list[RefusedLaunch]] = {}
        for one in refused:
            _, case, _, values, doubt = one.refusal
            if not doubt or (one.kernel, case) not in sure:
                alike.setdefault((case, *values.values(), doubt, *one.gpus, bool(one.kernel)), []).append(one)
        for launches in alike.values():
            site, kernel, refusal, gpus = launches[0]
            yield Match(
                refusal.case,
                [(file, "launches it" if kernel else "launches it through a pointer, or takes it from another file")],
                filter(None, (one.kernel for one in launches)),
                map(str, gpus),
                {
                    **refusal.values,
                    "on_gpus": f" on {listed(gpus)}" if gpus else "",
                    **({} if kernel else {"symbols": "a kernel"}),
                },
                [_error_in(file, refusal.error)],
                site=site,
                doubt=refusal.doubt,
            )


def _error_in(file: HostFile, error: int) -> int:
    major = runtime_major(file) or (file.toolkit or (0,))[0]
    return INVALID_VALUE if error == INVALID_CONFIGURATION and major >= _WITHOUT_CONFIGURATION_ERROR else error
