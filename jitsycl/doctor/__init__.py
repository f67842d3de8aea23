"""`jitsycl doctor`: finds out why kernels do not run, or why a GPU is not listed."""

from collections.abc import Iterator

from jitsycl.doctor import software, system, trials
from jitsycl.doctor.finding import Finding


def examine() -> Iterator[Finding]:
    yield from software.packages()
    listed, failure = trials.list_devices()
    yield from software.libraries(listed.libraries)
    if failure:
        yield Finding("problem", failure)
    kinds = [device.backend_and_kind for device in listed.devices]
    yield from system.gpus(kinds)
    yield from system.level_zero(kinds, listed.loader)
    if problem := software.compiler():
        yield problem
    else:
        yield from map(trials.run_kernel, listed.devices)
    yield system.cache()
