"""Refusing an allocation that the machine could not hold, before it is tried."""

import functools

_ALWAYS_FITS = 10**6  # bytes; a small model does not wait for the limits to be read


@functools.cache
def limit() -> float:
    """Half of what the process may have, because growing holds the old arrays beside the new."""
    import proclimits

    container = proclimits.get_memory_budget()
    memory = container.limit if container else proclimits.get_machine_memory_bytes()
    return (memory or 2**47) / 2


def check_fits(size: int, what: str, advice: str = "") -> None:
    if size > _ALWAYS_FITS and size > limit():
        raise MemoryError(
            f"{what} would take {size // 10**6:,} MB, and the limit on this machine is "
            f"{limit() / 1e6:,.0f} MB. {advice}".strip()
        )
