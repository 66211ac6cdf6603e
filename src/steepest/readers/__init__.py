"""Files and data frames to typed rows.

`sources` opens a table through `formats`; `kinds` decides what its columns hold; `rows` reads typed rows.
"""
