"""The sizes past which a table is refused."""

MAX_COLUMNS = 50_000
MAX_LEVELS = 1_000_000  # in one column
MAX_DISTINCT = 100_000  # labels that seldom repeat: past this they are only counted
MAX_ABSORBED_LEVELS = 10_000_000  # in one effect
MAX_INDEX = 2**26  # of a feature in svmlight text
MAX_LINE_BYTES = 2**24
MAX_WORKBOOK_BYTES = 2**30  # unpacked: a sheet cannot be streamed
MAX_SUMMED = 8_000  # features: past this the first pass leaves all summing to the solver
MAX_CLASSES = 2000
"""A target with more distinct values is surely an amount or an identifier."""
MAX_SUMMED_LEVELS = 2_000  # the same, if some are levels, which the solver may eliminate
