"""The model file: versioned JSON with a checksum. Floats are written so that they read back bit for bit."""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, fields
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from steepest.design.encoding import Category, Design, Number, Pairs, Target, Term
from steepest.errors import InputError
from steepest.model import sections
from steepest.model.migrations import from_version_1
from steepest.model.record import Record, listed
from steepest.model.sections import require
from steepest.readers.kinds import Kind
from steepest.readers.limits import MAX_INDEX
from steepest.readers.output import Destination, atomic
from steepest.solvers.objective import Objective
from steepest.solvers.result import AlphaPath, CrossValidation

T = TypeVar("T")
FORMAT, VERSION = "steepest-model", 2
_TABLES = (".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".xlsx", ".xls", ".ods")
_TERMS = {"number": Number, "category": Category, "pairs": Pairs}
_PLAIN = {"solver": str, "converged": bool, "n_iter": int}
_PLAIN |= {"rows_used": int, "rows_dropped": int, "rows_held_out": int, "copies": int}


def check_name(path: Destination) -> None:
    """Such a name is meant for predictions, or belongs to somebody's data."""
    if Path(path).suffix.lower() in _TABLES:
        raise InputError(
            f"{path} is the name of a table, and a model is saved as JSON. Choose a name such as model.json; "
            "`steepest predict` writes predictions."
        )


def content_of(model: Record) -> dict[str, Any]:
    design, path = model.design, model.path
    types = {kind: name for name, kind in _TERMS.items()}
    terms = [{"type": types[type(term)], **asdict(term)} for term in design.terms]
    content: dict[str, Any] = {
        **{name: getattr(model, name) for name in _PLAIN},
        "intercept": listed(model.intercept),
        "coefficients": dict(zip(model.encoder.names, model.coef.T.tolist(), strict=True)),
        "effects": list(map(sections.effect_content, model.absorbed)),
        "left_out": model.left_out,
        "separated": model.separated,
        "probe": None if model.probe is None else model.probe.tolist(),
        "objective": _arrays(asdict(model.objective)),
        "design": {**{own.name: getattr(design, own.name) for own in fields(design)}, "terms": terms},
        "formula": model.formula and sections.formula_content(model.formula),
        "inference": sections.inference_content(model),
        "path": path and _arrays(asdict(path)),
        **{name: getattr(model, name) for name in ("scores", "test_scores", "na", "notes")},
    }
    content["design"]["target"] = asdict(design.target)
    content["design"]["derived"] = design.derived and design.derived.text
    content["design"]["sources"] = {column: asdict(kind) for column, kind in design.sources.items()}
    return content


def write(model: Record, path: Destination) -> None:
    dump(content_of(model), path)


def dump(content: dict[str, Any], path: Destination) -> None:
    content = {"format": FORMAT, "version": VERSION, **content}
    content["checksum"] = _checksum(json.dumps(content, default=np.generic.item))
    with atomic(path) as file:
        file.write(json.dumps(content, indent=1, allow_nan=False, default=np.generic.item).encode() + b"\n")


def _arrays(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: listed(part) if isinstance(part, np.ndarray) else part for name, part in parts.items()}


def _path(saved: dict[str, Any]) -> AlphaPath:
    parts = {name: np.array(part, np.float64) for name, part in saved.items() if part is not None}
    return (CrossValidation if "loss" in parts else AlphaPath)(**parts)


def _checksum(text: str) -> str:
    """Of the content, so that a tool may lay the JSON out anew."""
    content = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def read(path: Destination, build: Callable[[dict[str, Any]], T]) -> T:
    """What `build` makes of the content. Its faults are reported as damage."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(4096)
            text += file.read() if text.lstrip().startswith("{") else ""
        content = json.loads(text)
    except FileNotFoundError:
        raise InputError(f"There is no model file {str(path)!r}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file: it is not valid JSON ({error})."
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a model file. `steepest fit --out` writes one.")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer steepest; this one reads up to {VERSION}. "
            "Upgrade steepest."
        )
    try:
        require(version in (1, VERSION), "its version is unknown")
        require(content["checksum"] == _checksum(text), "its content does not match its checksum")
        return build(from_version_1(content) if version == 1 else content)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The model file {path} is damaged: {reason}.") from None


def fields_of(content: dict[str, Any]) -> dict[str, Any]:
    """Of a `Record`."""
    saved = content["design"]
    target = saved["target"]
    target = Target(str(target["column"]), Kind(**target["kind"]), tuple(target["classes"]))
    terms, columns = tuple(map(_term, saved["terms"])), tuple(map(str, saved["columns"]))
    saved = saved | sections.read_derived(saved, target.column)
    saved["absorbed"] = tuple(tuple(map(str, effect)) for effect in saved["absorbed"])
    design = Design(**saved | {"terms": terms, "target": target, "columns": columns})
    formula = None if content["formula"] is None else sections.read_formula(content["formula"], design)
    encoder = formula or design
    require(
        sorted(encoder.names) == sorted(content["coefficients"]), "its coefficients do not match its columns"
    )
    coef = np.array([content["coefficients"][name] for name in encoder.names], np.float64)
    plain = {name: kind(content[name]) for name, kind in _PLAIN.items()}
    intercept = np.array(content["intercept"], np.float64)
    coef = coef.reshape(len(encoder.names), *intercept.shape)
    require(
        np.isfinite(encoder.with_averages(coef)).all() and np.isfinite(intercept).all(),
        "a number is not finite",
    )
    objective = Objective(**content["objective"])
    require(
        len(target.classes) == (objective.classes or 2)
        or not (target.classes or objective.family.has_classes),
        "its classes do not match its loss",
    )
    require(
        intercept.shape == ((objective.classes,) if objective.classes else ()),
        "it needs an intercept for each class",
    )
    return plain | {
        "design": design,
        "coef": np.ascontiguousarray(coef.T),
        "intercept": intercept if intercept.ndim else float(intercept),
        "absorbed": tuple(
            starmap(sections.read_effect, zip(content["effects"], design.absorbed, strict=True))
        ),
        **{name: tuple(map(str, content[name])) for name in ("left_out", "separated")},
        "probe": None
        if content["probe"] is None
        else np.array(content["probe"], float).reshape(len(coef) + 1),
        "formula": formula,
        "inference": sections.read_inference(content["inference"], encoder),
        "objective": objective,
        "path": content["path"] and _path(content["path"]),
        "scores": dict(content["scores"]),
        "test_scores": content["test_scores"] and dict(content["test_scores"]),
        "na": tuple(map(str, content["na"])),
        "notes": tuple(map(str, content["notes"])),
    }


def _term(saved: dict[str, Any]) -> Term:
    kind, column = _TERMS[saved["type"]], str(saved["column"])
    if kind is Number:
        span = saved["span"] and (float(saved["span"][0]), float(saved["span"][1]))
        number = Number(column, Kind(**saved["kind"]), float(saved["mean"]), bool(saved["flagged"]), span)
        require(number.kind.is_numeric and np.isfinite(number.mean), f"{column!r} is not a number")
        return number
    if kind is Category:
        levels, shares = tuple(map(str, saved["levels"])), tuple(map(float, saved["shares"]))
        require(len(levels) == len(shares) > 0, f"the levels of {column!r} do not match their shares")
        return Category(column, levels, shares, bool(saved["baseline"]))
    indices = tuple(map(int, saved["indices"]))
    require(all(0 <= index <= MAX_INDEX for index in indices), "a feature's index is out of range")
    return Pairs(column, indices)
