"""Files and data frames to row blocks.

`sources` opens a table through `readers`; `kinds` decides what its columns hold; `batches` reads typed
rows; `survey` makes the first pass, which fixes the `design`; `streamed` serves every later pass.
"""
