"""Sets of variables that a walk flips at once: between the modes that a chain has seen, and for beliefs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.samplers.regression.candidates import NOTHING

EITHER = 2


@by_address
class Jumps(NamedTuple):
    """With each jump, the table holds the one that undoes it."""

    variables: NDArray[np.int64]  # [jump, place], padded with NOTHING
    states: NDArray[np.int8]  # what each must be for the jump to be open: 0, 1 or EITHER


@inner_kernel
def open_jumps(jumps: Jumps, selected: NDArray, wanted: int) -> tuple[int, int]:
    """How many jumps are open, and which of all is the ``wanted`` one of those."""
    count, found = 0, NOTHING
    for jump in range(len(jumps.states)):
        is_open = True
        for place in range(jumps.states.shape[1]):
            if jumps.states[jump, place] + selected[jumps.variables[jump, place]] == 1:
                is_open = False
                break
        found = jump if is_open and count == wanted else found
        count += is_open
    return count, found
