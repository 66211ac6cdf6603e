"""Blocks of rows, the data sets that hold them, and summaries of them that can be merged."""
