"""Puts the guest into a command's Python processes, and answers them."""

import functools
import os
from pathlib import Path

from kernelcast.capture.channel import Handler
from kernelcast.capture.device.device import Device
from kernelcast.capture.scripts import card, events, kernels, memory, operators, trials
from kernelcast.capture.scripts.requests import Script, reply_to

__all__ = ["card", "events", "kernels", "memory", "operators", "trials"]  # they enter requests


def variables() -> dict[str, str]:
    """With the second, runtime/python.c mends the first where the command has replaced it."""
    guest = str(Path(__file__).with_name("guest"))
    folders = filter(None, (guest, os.environ.get("PYTHONPATH")))
    return {"PYTHONPATH": ":".join(folders), "KERNELCAST_CAPTURE_GUEST": guest}


def handler(device: Device) -> Handler:
    return functools.partial(reply_to, Script(device))
