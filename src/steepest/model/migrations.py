"""Model files of earlier versions, as the content that the present one would have written for them."""

from typing import Any


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    content |= {"left_out": (), "separated": (), "probe": None}
    if content["formula"] is not None:
        content["formula"].setdefault("doubt", (0, 0))
    clusters = content["inference"].pop("clusters")
    content["inference"] |= {"ways": [] if clusters is None else [clusters], "periods": None, "lags": None}
    return content
