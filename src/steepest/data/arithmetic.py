"""The one place that decides whether a block's arithmetic runs in NumPy or compiled.

The choice rests on the size of the job alone, and never on what is loaded, so that a fit repeats exactly.
"""

from dataclasses import replace

from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.compiled_arithmetic import CompiledArithmetic
from steepest.data.numpy_arithmetic import NumPyArithmetic
from steepest.data.pointwise import Predictor

COMPILED_CELLS = 1 << 20
"""Up to this many, a whole fit in NumPy takes less time than Numba takes to load, let alone to compile."""
_COMPILED_CELLS_READ_ONCE = 1e8
"""The same for a single pass."""


def is_worth_compiling(cells: float, once: bool = False) -> bool:
    return cells > (_COMPILED_CELLS_READ_ONCE if once else COMPILED_CELLS)


def part_of(block: Block, cells: float) -> Block:
    """The block as one of a data set with this many cells. Rows drawn from a large one stay compiled."""
    return replace(block, compiled=True) if is_worth_compiling(cells) and not block.compiled else block


def arithmetic(block: Block) -> NumPyArithmetic:
    return CompiledArithmetic(block) if block.compiled else NumPyArithmetic(block)


def linear_predictor(block: Block, predictor: Predictor) -> ndarray:
    """Predictors × rows."""
    return arithmetic(block).linear_predictor(predictor)
