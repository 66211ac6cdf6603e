"""A block from typed rows and the features that were made of them."""

from collections.abc import Sequence

import numpy as np

from steepest.data.blocks import COPIES, TRIALS, Block, Sparse
from steepest.data.keys import CLUSTER, GROUP, as_ways, joint_keys, number_keys, ordered_keys
from steepest.design.effect_levels import key_name, keys_in
from steepest.design.times import times_of
from steepest.readers.rows import Rows


def block_of(rows: Rows, dense: np.ndarray, sparse: Sparse | None, y: np.ndarray) -> Block:
    """These features and targets, with the rows' weights, offsets and numbers."""
    roles, offset = rows.roles, None
    weights = None if roles.weights is None else rows.number(roles.weights)
    if roles.offset is not None:
        offset = rows.number(roles.offset)
    if roles.exposure is not None:
        with np.errstate(divide="ignore"):
            offset = np.log(rows.number(roles.exposure)) + (0 if offset is None else offset)
    ids = rows.place.first_id + (0 if rows.positions is None else rows.positions)
    extras = as_ways([group_keys(rows, way) for way in roles.ways])
    if roles.time:
        extras |= as_ways([ordered_keys(times_of(rows, roles.time))])
    extras |= {key_name(at): keys_in(rows, columns) for at, columns in enumerate(roles.absorbed)}
    if roles.groups:
        is_way = roles.groups in roles.ways[:1]
        extras[GROUP] = extras[CLUSTER] if is_way else group_keys(rows, roles.groups)
    if roles.frequency is not None:
        extras[COPIES] = copies = rows.number(roles.frequency)
        weights = copies if weights is None else weights * copies
    if roles.trials is not None:  # The target becomes the share of successes.
        extras[TRIALS] = trials = rows.number(roles.trials)
        y, weights = y / trials, trials if weights is None else weights * trials
    return Block(dense, y[:, None], weights=weights, sparse=sparse, offset=offset, ids=ids, extras=extras)


def group_keys(rows: Rows, columns: Sequence[str]) -> np.ndarray:
    """One for each combination of these columns' values."""
    labels = rows.typed.labels
    return joint_keys(
        keys_in(rows, [own]) if own in labels else number_keys(rows.number(own)) for own in columns
    )
