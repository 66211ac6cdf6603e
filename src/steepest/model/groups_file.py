"""The content of a file of models by group. Faults in it raise ValueError."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from steepest.fitting.side_by_side import Fits
from steepest.inference.group_errors import KINDS, Errors
from steepest.model import file
from steepest.model.dispatch import Dispatcher
from steepest.model.model import Model
from steepest.model.sections import labels_content, packed, read_labels, require, unpacked
from steepest.model.stack import Stack

_MASKS = ("present", "used", "centred", "doubtful")


def content_of(whole: Dispatcher) -> dict[str, Any]:
    stack, arrays = whole.stack, None
    if stack:
        own = vars(stack.fits) | {f"errors_{name}": part for name, part in vars(stack.errors).items()}
        own |= {"means": stack.means, "smearing": stack.smearing}
        arrays = {
            name: packed(part.astype(np.int64) if name in _MASKS else part) for name, part in own.items()
        }
    return {
        "groups": {
            "effects": whole.design.absorbed,
            "labels": labels_content(whole.levels),
            "shared": file.content_of(replace(whole, design=replace(whole.design, absorbed=()))),
            "errors": stack and stack.kind,
            "stack": arrays,
            "alone": {group: file.content_of(model) for group, model in whole.alone.items()},
            "skipped": whole.skipped,
        }
    }


def dispatcher_of(saved: dict[str, Any]) -> Dispatcher:
    effects = tuple(tuple(map(str, own)) for own in saved["effects"])
    levels, shared = read_labels(saved["labels"], effects[-1]), Model(**file.fields_of(saved["shared"]))
    alone = {int(group): Model(**file.fields_of(own)) for group, own in saved["alone"].items()}
    skipped = {int(group): str(why) for group, why in saved["skipped"].items()}
    stack = saved["stack"] and _stack(saved, shared, len(levels))
    others, every = {*alone, *skipped}, set(range(len(levels)))
    require(others <= every if stack else others == every, "its models do not match its groups")
    return Dispatcher.of(shared, effects, levels, stack, alone, skipped)


def _stack(saved: dict[str, Any], shared: Model, count: int) -> Stack:
    arrays = {name: unpacked(own) for name, own in saved["stack"].items()}
    arrays |= {name: arrays[name] > 0 for name in _MASKS}
    size = shared.coef.size
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("present", "used", "coef", "inflation"), (size,)) | {
        "means": (len(shared.design.names),)
    }
    shapes |= dict.fromkeys(("mean", "variance", "errors_std_errors"), (size + 1,))
    shapes |= {"errors_root": (size + 1, size + 1), "root": (0, 0), "smearing": arrays["smearing"].shape[1:]}
    require(
        saved["errors"] in KINDS
        and all(own.shape == (count, *shapes.get(name, ())) for name, own in arrays.items()),
        "its arrays do not match its groups and columns",
    )
    return Stack(
        shared=replace(shared, rows_dropped=0, rows_held_out=0, test_scores=None),
        kind=saved["errors"],
        fits=Fits(**{own.name: arrays[own.name] for own in fields(Fits)}),
        errors=Errors(**{own.name: arrays[f"errors_{own.name}"] for own in fields(Errors)}),
        means=arrays["means"],
        smearing=arrays["smearing"],
    )
