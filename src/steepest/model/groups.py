"""A model for each group of a table's rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.data.keys import joint_keys
from steepest.design.effect_levels import label_keys
from steepest.errors import InputError
from steepest.inference.distributions import check_level, critical_value, p_values
from steepest.inference.summary import INTERCEPT, KINDS_OF_ERRORS, frame_library, score_line
from steepest.inference.text import aligned, printable
from steepest.model import file, groups_file
from steepest.model.dispatch import Dispatcher
from steepest.model.model import Model
from steepest.readers.names import distinct_names
from steepest.readers.output import Destination, check_destination, write_frames
from steepest.readers.typed import labels_of

_SHOWN_GROUPS = 30


class Groups(Mapping[Any, Model]):
    """What `steepest.fit(by=...)` returns, and `steepest.load` of its file: each group's model, by its label.

    A label is a whole number if all are, and else text; with several columns it is a tuple. `predict`,
    `classify`, `write_predictions`, `evaluate` and `score` are a model's, and give each row to its group's.
    """

    def __init__(self, whole: Dispatcher) -> None:
        self._whole = whole
        self.predict, self.classify, self.score = whole.predict, whole.classify, whole.score
        self.write_predictions, self.evaluate = whole.write_predictions, whole.evaluate
        self.by: tuple[str, ...] = whole.design.absorbed[-1]
        self.notes, self.test_scores = whole.notes, whole.test_scores
        self.rows_used, self.rows_dropped = whole.rows_used, whole.rows_dropped

    def _labels(self, groups: ndarray) -> list[Any]:
        labels = self._whole.levels.labels[groups]
        return labels.rows() if labels.width > 1 else labels.to_series().to_list()

    @property
    def _fitted(self) -> ndarray:
        return np.delete(np.arange(len(self._whole.levels)), list(self._whole.skipped))

    @property
    def skipped(self) -> dict[Any, str]:
        """The groups that have no model, with the reason."""
        skipped = self._whole.skipped
        return dict(zip(self._labels(np.array(list(skipped), np.intp)), skipped.values(), strict=True))

    def __len__(self) -> int:
        return len(self._whole.levels) - len(self._whole.skipped)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels(self._fitted))

    def __getitem__(self, label: Any) -> Model:
        """The label may also be given as the table held it, such as a date."""
        parts = label if isinstance(label, tuple) else (label,)
        if len(parts) != len(self.by) or not all(np.ndim(own) == 0 for own in parts):
            raise KeyError(label)
        labels = (labels_of(pl.Series([own]), self._whole.na) for own in parts)
        (group,) = self._whole.levels.index.find(
            joint_keys(label_keys(own.levels)[own.codes] for own in labels)
        )
        if group < 0:
            raise KeyError(label)
        if group in self._whole.skipped:
            raise KeyError(f"{label!r} has no fit. {self._whole.skipped[group]}")
        return self._whole.member(int(group))

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Model, name):
            raise AttributeError(f"Each group has its own {name}. Ask one, as in groups[label].{name}.")
        raise AttributeError(f"'Groups' object has no attribute {name!r}")

    def to_frame(self, library: str | None = None, level: float = 0.95) -> Any:
        """A row for each term of each group, in pandas if that is installed, or in the `library` named."""
        frame = self._table(level)
        if frame_library(library) == "polars":
            return frame
        import pandas as pd

        return pd.DataFrame({own.name: own.to_numpy() for own in frame})

    def _table(self, level: float) -> pl.DataFrame:
        check_level("level", level)
        whole = self._whole
        parts = [_of_stack(whole)] if whole.stack else []
        parts += [_of_models(whole.alone)] if whole.alone else []
        found = pl.concat(parts).sort("group", maintain_order=True) if len(parts) > 1 else parts[0]
        estimate, error, df = (found[name].to_numpy() for name in ("estimate", "std_error", "df"))
        statistic = estimate / np.where(error > 0, error, np.nan)
        kinds, places = np.unique(df, return_inverse=True)
        half = np.array([critical_value(level, own) for own in kinds.tolist()])[places] * error
        columns: dict[str, Any] = {name: found[name] for name in ("term", "estimate", "std_error")}
        columns |= {"statistic": statistic, "p_value": p_values(statistic, df)}
        columns |= {
            "lower": estimate - half,
            "upper": estimate + half,
            "rows": found["rows"],
            "r2": found["r2"],
        }
        own = pl.DataFrame(columns).fill_nan(None)
        labels = whole.levels.labels[found["group"]]
        labels.columns = distinct_names([*own.columns, *labels.columns])[own.width :]
        return labels.hstack(own)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        whole = self._whole
        return {
            "by": list(self.by),
            **{
                name: getattr(whole, name)
                for name in ("target", "loss", "rows_used", "rows_dropped", "rows_held_out", "test_scores")
            },
            "formula": whole.formula and whole.formula.text,
            "terms": self._table(0.95).to_dicts(),
            "skipped": [{"group": label, "reason": why} for label, why in self.skipped.items()],
            "notes": list(self.notes),
        }

    def results(self) -> str:
        """The table as it is printed, of the first groups."""
        whole, shown = self._whole, self._fitted[:_SHOWN_GROUPS]
        summaries = [whole.member(at).summary() for at in shown.tolist()]
        tables = [own.cells() for own in summaries]
        header = max((own[0] for own in tables), key=len)
        rows = [["^".join(self.by), *header, "Rows"]]
        for at, name, (_, *cells) in zip(shown.tolist(), whole.levels.names(shown), tables, strict=True):
            for place, own in enumerate(cells):
                count = "" if place else f"{whole.member(at).rows_used:,}"
                rows.append([name, *own, *["–"] * (len(header) - len(own)), count])
        counts = {"used": whole.rows_used, "dropped": whole.rows_dropped, "held out": whole.rows_held_out}
        kinds = {own.inference.errors for own in summaries} - {None}
        heading = [
            f"{summaries[0].about[0]}, for each {'^'.join(self.by)}",
            *([f"Formula: {whole.formula.text}"] if whole.formula else []),
            f"Groups: {len(self):,} fitted" + f", {len(whole.skipped):,} skipped" * bool(whole.skipped),
            "Rows: "
            + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count or what == "dropped"),
            *(f"Errors: {KINDS_OF_ERRORS[str(kind)]}" for kind in kinds),
        ]
        footer = [f"Held out: {score_line(self.test_scores)}"] if self.test_scores else []
        if more := len(self) - shown.size:
            footer.insert(0, f"And {more:,} more groups. to_frame(), --json and export give them all.")
        parts = list(map(printable, heading)), aligned(rows, left=2), footer
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def write_coefficients(self, out: Destination) -> list[str]:
        """The table of `to_frame`, to .csv, .tsv, .xlsx or .parquet. Returns notes."""
        check_destination(out, self._whole.inputs)
        return write_frames(iter([self._table(0.95)]), out)

    def to_sql(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            "A query is of one fit. Export the groups' coefficients as csv, or in Python call to_sql on a "
            "group's model."
        )

    def save(self, path: Destination) -> None:
        check_destination(path, self._whole.inputs)
        file.check_name(path)
        file.dump(groups_file.content_of(self._whole), path)

    def __repr__(self) -> str:
        notes = [f"Note: {printable(note)}" for note in self.notes]
        return "\n".join([self.results(), *([""] if notes else []), *notes])


def of_content(content: dict[str, Any]) -> Groups:
    return Groups(groups_file.dispatcher_of(content["groups"]))


def _of_stack(whole: Dispatcher) -> pl.DataFrame:
    assert whole.stack is not None
    fits, errors, names = whole.stack.fits, whole.stack.errors, [*whole.encoder.names, INTERCEPT]
    places = {name: at for at, name in enumerate(names)}
    order = [len(names) - 1] * whole.objective.intercept + [
        places[name] for name in whole.by_name(whole.coef)
    ]
    shown = np.column_stack([fits.present, np.ones(fits.rows.size, bool)]) & whole.stacked[:-1, None]
    groups, terms = np.nonzero(shown[:, order])
    columns = np.array(order, np.intp)[terms]
    with np.errstate(all="ignore"):
        r2 = 1 - fits.squares / (fits.weight * fits.variance[:, -1])
    return pl.DataFrame(
        {
            "group": groups,
            "term": pl.Series(names).gather(columns),
            "estimate": np.column_stack([np.where(fits.used, fits.coef, np.nan), fits.intercept])[
                groups, columns
            ],
            "std_error": errors.std_errors[groups, columns],
            "df": np.maximum(errors.df, 1.0)[groups],
            "rows": fits.rows[groups],
            "r2": np.where(np.isfinite(r2), r2, np.nan)[groups],
        }
    )


def _of_models(models: Mapping[int, Model]) -> pl.DataFrame:
    rows = []
    for group, model in models.items():
        summary, r2 = model.summary(), np.nan if model.r2 is None else model.r2
        each = zip(summary.terms, summary.estimates.tolist(), summary.std_errors.tolist(), strict=True)
        rows += [(group, *own, float(model.inference.df or np.inf), model.rows_used, r2) for own in each]
    schema = {
        "group": int,
        "term": str,
        "estimate": float,
        "std_error": float,
        "df": float,
        "rows": int,
        "r2": float,
    }
    return pl.DataFrame(rows, schema, orient="row")
