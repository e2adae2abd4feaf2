"""Collects what runs had to assume, with the source lines concerned."""

import numpy as np

from kernelcast.emulator.core.branches import ASSUMED_DEPTH, ASSUMED_TRIPS
from kernelcast.emulator.core.state import Note
from kernelcast.emulator.machine import Machine
from kernelcast.sass.instruction import Instruction

STRAY = "an access falls outside"
"""The words by which such an assumption is known."""
WAIT = "a wait on other threads; assumed to succeed at once"

_MOST_PLACES = 6
_CONTENTION_SPREAD = 0.65
_PASS_ARRAYS = "Pass the arrays as .npy files for the exact"
_TEXTS = {
    Note.SCATTERED: "an address depends on data that was not given; assumed random within its "
    "buffer",
    Note.GUARDED: "an access depends on integers that were not given; assumed to happen",
    Note.INTEGER_BRANCH: "a branch on integers that were not given; assumed to run the code it "
    "guards",
    Note.INTEGER_LOOP: f"a loop that ends on data that was not given; assumed {ASSUMED_TRIPS} "
    f"iterations of the compiled loop. {_PASS_ARRAYS} count",
    Note.FLOAT_LOOP: "a loop that ends on floats that were not given; assumed they lie between 0 "
    "and 1",
    Note.SEARCH: "a binary search in data that was not given; assumed random",
    Note.RECORD: "a maximum or minimum of data that was not given; assumed that only the blocks "
    "which run first try to store theirs",
    Note.POLL: WAIT,
    Note.RECURSION: f"a recursion that ends on data that was not given; assumed {ASSUMED_DEPTH} "
    f"calls deep. {_PASS_ARRAYS} depth",
    Note.SWITCH: "a switch on data that was not given; assumed random",
    Note.JUMP_TABLE: "a jump table could not be read; assumed its last case",
    Note.NO_TEXTURE: "a texture that was not given; assumed a large one of 4-byte texels, "
    "point-sampled",
    Note.ODD_TEXTURE: "a layered, cube or offset texture; assumed a large one of 4-byte texels, "
    "point-sampled",
    Note.FETCH: "a texture fetch depends on data that was not given; assumed random coordinates",
    Note.NO_MAP: "a tensor map was not given; assumed one contiguous box, of the bytes that its "
    "barrier expects. Pass the map as an argument for its true traffic",
    Note.FLOAT_BRANCH: "a branch on floats that were not given; assumed they lie between 0 and 1",
    Note.CHECK: "a check on data that was not given; assumed to pass",
    Note.REMOTE: "an access to another block's shared memory; timed as one to the block's own",
    Note.NOT_COMPUTED: "the result of {mnemonic} is not computed; taken as unknown",
    Note.CALL: "a call to printf, malloc or through a pointer is not timed",
    Note.TENSOR_MEMORY: "the results of tcgen05 products are not computed",
    Note.QUEUE: "work is drawn from an atomic counter; assumed that the blocks draw it in turn",
    Note.NO_COUNTER: "a work counter was not given; assumed to start at 0",
    Note.RETRIES: "a compare-and-swap is retried; counted as its block's threads collide, and "
    "timed as if all blocks on one address did",
    Note.WAITED: "threads wait here for others; the time of the wait is not modelled, so a chain "
    "of such waits takes longer than forecast",
    Note.NO_MORE_WORK: "a block asks to take another over; assumed that each runs as launched",
    Note.SHARED_STRAY: f"{STRAY} the block's shared memory ({{shared:,}} bytes); check --shared "
    "and the array's size",
    Note.NULL: f"{STRAY} every buffer, through a null pointer, if the data leads here",
    Note.MISALIGNED: f"{STRAY} the alignment of its size, and faults if the data leads here",
}


class Notes:
    def __init__(self) -> None:
        self._places: dict[str, dict[str, None]] = {}
        self.guessed_data = False
        """Whether a branch or an address depended on data that was not given, or on a guess."""
        self.guessed_floats = False
        self.spread = 0.0
        """How far the counts may be off by sampling or by the order of warps, as a share."""

    def add(self, text: str, instruction: Instruction | None = None) -> None:
        places = self._places.setdefault(text, {})
        if instruction is not None:
            places[instruction.where] = None

    def guess(self, text: str, instruction: Instruction | None = None) -> None:
        self.guessed_data = True
        self.add(text, instruction)

    def take(self, machine: Machine) -> None:
        """Those of a run that has ended."""
        m, kernel, launch = machine.state, machine.code.plan.kernel, machine.memory.launch
        shared = kernel.binary.shared_bytes + launch.shared_bytes
        for index in np.flatnonzero(m.notes):
            op = kernel.code[index].op
            for which in (each for each in Note if m.notes[index] >> each & 1):
                if which is not Note.RETRIES or launch.blocks > 1:
                    mnemonic = ".".join((op.opcode, *op.modifiers))
                    text = _TEXTS[which].format(mnemonic=mnemonic, shared=shared)
                    self.add(text, kernel.code[index])
                    self.guessed_data |= which < Note.FLOAT_BRANCH
                    self.guessed_floats |= which is Note.FLOAT_BRANCH
                    if which in (Note.RETRIES, Note.WAITED):
                        self.spread = max(self.spread, _CONTENTION_SPREAD)
        for index in np.flatnonzero(m.strays):
            buffer = machine.memory.allocations[m.strays[index]]
            size = f"{buffer.name} ({buffer.size_bytes:,} bytes)"
            self.add(f"{STRAY} {size}; check the launch and the buffer's size", kernel.code[index])

    def sentences(self) -> tuple[str, ...]:
        sentences = []
        for text, places in self._places.items():
            shown = ", ".join(list(places)[:_MOST_PLACES])
            if len(places) > _MOST_PLACES:
                shown += f" and {len(places) - _MOST_PLACES} more"
            sentences.append(f"{shown}: {text}" if shown else text)
        return tuple(sentences)
