"""What each picture of a fit shows, as plain values. `plots` draws them with Matplotlib, and `report` as SVG.

Nothing here imports Matplotlib, which takes longer to load than a fit of ten million rows takes to run.
"""
