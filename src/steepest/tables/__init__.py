"""Files and data frames to row blocks.

`sources` opens a table through `readers`; `kinds` decides what its columns hold; `rows` reads typed
rows; `survey` makes the first pass, which fixes the `design`; what is `kept` of it serves every later pass.
"""
