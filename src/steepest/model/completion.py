"""The last steps of a table's model, however it was fitted."""

from dataclasses import replace
from typing import TypeVar

from steepest.design.encoding import Design
from steepest.inference.covariance import Covariance
from steepest.model.model import Model
from steepest.model.scoring import score_table
from steepest.model.sections import MOST_SAVED
from steepest.readers.names import listing
from steepest.readers.roles import Roles
from steepest.readers.rows import Selection
from steepest.readers.sources import Table

AnyModel = TypeVar("AnyModel", bound=Model)


def with_average_levels(model: Model) -> Model:
    """With a covariance that covers the average levels, and that is small even if one category is not."""
    inference, encoder = model.inference, model.encoder
    if inference.covariance is None or not (groups := encoder.rivals()):
        return model
    rivals = max(groups, key=len)

    def recoded(own: Covariance) -> Covariance:
        own = own.recoded(encoder.with_averages)
        height, width = own.root.shape
        is_worth_it = model.family.predictors == 1 and height - rivals.size < min(
            0.75 * width, MOST_SAVED / height
        )
        return own.narrowed(rivals, encoder.fitted_columns()) if is_worth_it else own

    covariance, bread = (own and recoded(own) for own in (inference.covariance, inference.bread))
    return replace(model, inference=replace(inference, covariance=covariance, bread=bread))


def with_test_scores(model: AnyModel, table: Table, roles: Roles, selection: Selection) -> AnyModel:
    tested, _, surprises = score_table(model, table, roles, replace(selection, held_out=True))
    notes = [f"In the held-out rows: {note}" for note in surprises.notes()]
    if tested is None:
        notes.append("The table has too few rows or groups for --test-size to hold out any.")
    return replace(model, test_scores=tested, notes=(*model.notes, *notes))


def single_level_notes(design: Design) -> list[str]:
    single = [term.column for term in design.categories if not term.names]
    return [f"Columns with a single level have no coefficient: {listing(single)}."] * bool(single)
