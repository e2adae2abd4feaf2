"""A script's device memory."""

from kernelcast.capture.device.contents import Contents, Paged
from kernelcast.capture.scripts.requests import Script, request


@request
def allocate(script: Script, size_bytes: int, dtype: str | None = None) -> int:
    """Its address. It is unknown to a forecast until something is written there."""
    allocation = script.device.allocate(size_bytes)
    allocation.dtype = dtype
    return allocation.address


@request
def held(script: Script, size_bytes: int) -> None:
    script.device.recording.hold(size_bytes)


@request
def free(script: Script, address: int) -> None:
    script.device.free(script.place(address)[0])


@request
def write(script: Script, address: int, data: bytes = b"") -> None:
    script.device.write(*script.place(address), data)


@request
def forget(script: Script, address: int) -> None:
    script.device.results.forget(script.place(address)[0])


@request
def clear(script: Script, address: int) -> None:
    """It is as if newly allocated."""
    script.device.results.free(script.place(address)[0])


@request
def promise(script: Script, address: int, ticket: int) -> None:
    """Its contents are those that `supply` brings before they are needed, or else unknown."""
    allocation = script.place(address)[0]
    supplied = script.promised[ticket] = []
    script.device.results.defer(
        allocation,
        lambda: supplied[0] if supplied else Contents.fresh(allocation.size_bytes).lost(),
    )


@request
def supply(script: Script, ticket: int, data: bytes) -> None:
    script.promised.pop(ticket).append(Contents.known(Paged.of(data)))


@request
def hold(script: Script, address: int, ticket: int) -> None:
    """What it holds now stays readable, whatever is written there later."""
    script.held[ticket] = script.device.results.snapshot(script.place(address)[0])


@request
def read_held(script: Script, ticket: int, spared_s: float) -> bytes | None:
    """None if any of it is unknown. Launches are run for it with the budget beyond `spared_s`."""
    script.device.spend(spared_s)
    contents = script.held.pop(ticket)()
    script.device.spend(-spared_s)
    return contents.data.part(0, contents.data.size_bytes) if contents.is_known else None


@request
def release(script: Script, ticket: int) -> None:
    script.promised.pop(ticket, None)
    script.held.pop(ticket, None)
