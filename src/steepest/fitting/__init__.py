"""The one entry to the solvers, for every source of rows."""

from steepest.fitting.solve import fit

__all__ = ["fit"]
