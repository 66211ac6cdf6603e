"""The fitted model of a table."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steepest.cluster import open_table
from steepest.core.history import History
from steepest.core.options import count as whole_number
from steepest.errors import InputError
from steepest.inference.summary import Summary, as_frame, frame_library
from steepest.inference.verdicts import Verdict, Verdicts
from steepest.model import file, predicting, scoring
from steepest.model.fitted import Intervals
from steepest.model.influence import Diagnosis, most_influential, numbered
from steepest.model.parameters import Parameters
from steepest.model.presentation import ratios, summarise
from steepest.model.record import Record
from steepest.model.scoring import Evaluation
from steepest.readers.output import Destination, check_destination, write_frames
from steepest.readers.reading import Reading
from steepest.readers.roles import Keys
from steepest.readers.rows import Selection
from steepest.readers.sources import Progress, Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Record):
    """What `steepest.fit` and `steepest.load` return.

    Methods that take `data` accept whatever `steepest.fit` does, with its keywords for reading files and
    `cluster`. They match columns by name. A missing number counts as its training mean and an unseen level
    as the average level, unless `missing="error"`.
    """

    history: History | None = None
    """Of the descent, if there was one. It is not saved."""
    all_levels: bool = False
    """Whether its summaries print every level unasked. It is not saved."""
    inputs: tuple[Path, ...] = ()
    """The files that it was fitted to, which `save` will not overwrite."""
    selection: Selection = field(default_factory=Selection)
    """Which rows of its table it was fitted to. Like the history, it is not saved."""

    def predict(
        self, data: Any, *, interval: float | None = None, missing: str = "fill", **reading: Any
    ) -> Any:
        """One prediction per row, in order. For the logistic loss, the probability of `classes[1]`.

        With over two classes, rows × classes probabilities, in the order of `classes`.
        With an `interval` such as 0.95, `Intervals`: the predictions and their bounds.
        """
        names = [name for field in Intervals._fields for name in self.column_names(field)]
        found, count = self._columns(names, data, missing, reading, interval), self.family.predictors
        if count > 1:
            parts = (found[at : at + count] for at in range(0, len(found), count))
            found = [None if own[0] is None else np.column_stack(own) for own in parts]
        return found[0] if interval is None else Intervals(*found)

    def classify(self, data: Any, *, missing: str = "fill", **reading: Any) -> np.ndarray:
        """The likeliest class of each row."""
        if not self.family.has_classes:
            raise InputError(f"Only a logistic model has classes, and this one's loss is {self.loss}.")
        return self._columns(["class"], data, missing, reading)[0]

    def write_predictions(
        self,
        data: Any,
        out: Destination,
        *,
        keep: Keys = (),
        interval: float | None = None,
        missing: str = "fill",
        diagnostics: bool = False,
        progress: Progress | None = None,
        **reading: Any,
    ) -> list[str]:
        """Stream the columns in `keep` and the predictions to .csv, .tsv, .xlsx or .parquet.

        Returns notes.
        """
        with self.open_table(data, reading, progress) as table:
            check_destination(out, [*table.paths, *self.inputs])
            more, notes = predicting.predict(
                self,
                table,
                missing,
                keep,
                lambda frames: write_frames(frames, out),
                interval,
                out,
                Diagnosis(self, interval) if diagnostics else None,
            )
        return notes + more

    def evaluate(
        self, data: Any, *, missing: str = "fill", progress: Progress | None = None, **reading: Any
    ) -> Evaluation:
        """All the scores that suit the loss, on every row that has a target."""
        with self.open_table(data, reading, progress) as table:
            return scoring.evaluate(self, table, missing)

    def score(self, data: Any, *, missing: str = "fill", **reading: Any) -> float:
        """R², or for the logistic loss accuracy, or for a log link the share of deviance explained."""
        evaluation = self.evaluate(data, missing=missing, **reading)
        _warn(evaluation.notes, depth=3)
        score = evaluation.scores[self.family.main_score]
        return np.nan if score is None else score

    def summary(self, level: float = 0.95, *, all_levels: bool = False) -> Summary:
        """The coefficients with their standard errors, tests, and confidence intervals of this level.

        A category of over 100 levels is printed as one line, unless `all_levels`.
        """
        return summarise(self, level, all_levels or self.all_levels)

    def to_sql(self, table: str, dialect: str = "duckdb", *, keep: str | Sequence[str] = ()) -> str:
        """A SELECT with the columns in `keep`, and a `prediction`, for each row of the table of this name."""
        from steepest.model.query import query

        given = [keep] if isinstance(keep, str) else keep
        names = [own for key in given for own in ([key] if key in self.design.columns else key.split(","))]
        return query(self, table, dialect, [name.strip() for name in names])

    def write_coefficients(self, out: Destination) -> list[str]:
        """The summary's table and any absorbed effects, to .csv, .tsv, .xlsx or .parquet. Returns notes."""
        check_destination(out, self.inputs)
        frames = [self.summary().to_frame("polars")]
        for effect in self.absorbed:
            own = pl.DataFrame({"term": effect.levels.names(), "estimate": effect.values})
            own = own.with_columns(
                term=pl.lit(f"{effect.levels.name}[") + pl.col("term") + "]",
                estimate=own["estimate"].scatter(effect.separated, None),
            )
            frames.append(pl.concat([frames[0].clear(), own], how="diagonal"))
        return write_frames(iter(frames), out)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def covariance(self, library: str | None = None) -> Any:
        """Of the summary's terms, in its order, as a frame like `Summary.to_frame`'s. NaN stands for none."""
        return Parameters.with_errors(self, "covariances").covariance(library)

    def test(self, hypothesis: str) -> Verdict:
        """The Wald test of equations such as "a = b, c = 0". A category's name stands for all its levels."""
        from steepest.model.questions import judge

        return judge(self, hypothesis)

    def tests(self, each: str = "term") -> Verdicts:
        """A Wald test of each "term" as a whole, or of each "column" with all the terms that use it."""
        from steepest.model.questions import judge_each

        return judge_each(self, each)

    def ratios(self, level: float = 0.95) -> Summary:
        """Odds, rate or hazard ratios with their intervals, or those of a logarithmic target."""
        return ratios(self, level)

    def margins(
        self,
        data: Any,
        *,
        columns: Keys | None = None,
        level: float = 0.95,
        missing: str | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Summary:
        """Each column's effect on the prediction, averaged over these rows, with its error."""
        from steepest.model.marginal_effects import margins

        with self.open_table(data, reading, progress) as table:
            return margins(self, table, columns, level, missing)

    def residuals(self, data: Any, *, missing: str = "fill", **reading: Any) -> np.ndarray:
        """Each row's target less its mean, on the scale of the fit. NaN where a value is missing."""
        own = Diagnosis(self, only_residuals=True)
        return self._diagnosed(own, data, (), missing, reading, partial(_gather, ["residual"], 0))[0]

    def diagnostics(
        self, data: Any, *, keep: Keys = (), library: str | None = None, missing: str = "fill", **reading: Any
    ) -> Any:
        """A frame of each row's prediction, residual, leverage and Cook's distance, by its number from 1."""
        found = self._diagnosed(
            Diagnosis(self), data, keep, missing, reading, lambda own: pl.concat(numbered(own))
        )
        return _by_row(found, library)

    def influential(
        self,
        data: Any,
        count: int = 10,
        *,
        keep: Keys = (),
        library: str | None = None,
        missing: str = "fill",
        **reading: Any,
    ) -> Any:
        """The rows of `diagnostics` with the largest Cook's distance. No others are held in memory."""
        if (own := Diagnosis(self)).why_no_leverage:
            raise InputError(own.why_no_leverage)
        best = partial(most_influential, whole_number("count", count, 1))
        return _by_row(self._diagnosed(own, data, keep, missing, reading, best), library)

    def _diagnosed(
        self, own: Diagnosis, data: Any, keep: Keys, missing: str, reading: dict[str, Any], consume: Any
    ) -> Any:
        with self.open_table(data, reading, reading.pop("progress", None)) as table:
            found, notes = predicting.predict(self, table, missing, keep, consume, predictions=own)
        _warn(notes, depth=4)
        return found

    def save(self, path: Destination) -> None:
        check_destination(path, self.inputs)
        file.check_name(path)
        file.write(self, path)

    def __repr__(self) -> str:
        return (
            f"<steepest model of {self.target!r}: {self.coef.size:,} coefficients, {self.rows_used:,} rows>"
        )

    def open_table(
        self, data: Any, options: dict[str, Any], progress: Progress | None
    ) -> AbstractContextManager[Table]:
        """`data`, read as the fitted table was, with these keywords for reading and `cluster`."""
        cluster = options.pop("cluster", None)
        reading = Reading(**options)
        form = reading.format or ("svmlight" if self.design.pairs else None)
        if self.na or form:
            reading = replace(reading, format=form, na=(*self.na, *reading.na))
        return open_table(data, reading, progress, cluster)

    def _columns(
        self,
        names: Sequence[str],
        data: Any,
        missing: str,
        reading: dict[str, Any],
        interval: float | None = None,
    ) -> list[Any]:
        with self.open_table(data, reading, None) as table:
            gather = partial(_gather, names, table.known_rows)
            values, notes = predicting.predict(self, table, missing, (), gather, interval)
        _warn(notes, depth=4)
        return values


def _gather(names: Sequence[str], room: int, frames: Iterator[pl.DataFrame]) -> list[Any]:
    """These columns as arrays, or None. They are filled as frames come, so that no row is held twice."""
    arrays, end = dict[str, np.ndarray](), 0
    for frame in frames:
        begin, end = end, end + frame.height
        for column in frame.get_columns():
            values, held = column.to_numpy(), arrays.get(column.name)
            if held is None or len(held) < end:
                arrays[column.name] = np.empty(max(room, end + begin), values.dtype)
                arrays[column.name][:begin] = values[:0] if held is None else held[:begin]
            arrays[column.name][begin:end] = values
    return [arrays[name][:end] if name in arrays else None for name in names]


def _by_row(frame: pl.DataFrame, library: str | None) -> Any:
    if frame_library(library) == "polars":
        return frame
    numbers, *others = frame.get_columns()
    return as_frame(
        numbers.to_numpy().astype(np.int64),
        {own.name: own.to_numpy() for own in others},
        library,
        numbers.name,
    )


def _warn(notes: list[str], depth: int) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=depth)
