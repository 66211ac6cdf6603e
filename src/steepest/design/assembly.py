"""A block from typed rows and the features that were made of them."""

import numpy as np

from steepest.data.blocks import Block, Sparse
from steepest.data.keys import as_ways, joint_keys, number_keys, ordered_keys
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
    extras = as_ways([joint_keys(_keys(rows, own) for own in way) for way in roles.ways])
    if roles.time:
        extras |= as_ways([ordered_keys(times_of(rows, roles.time))])
    extras |= {key_name(at): keys_in(rows, columns) for at, columns in enumerate(roles.absorbed)}
    return Block(dense, y[:, None], weights=weights, sparse=sparse, offset=offset, ids=ids, extras=extras)


def _keys(rows: Rows, column: str) -> np.ndarray:
    return keys_in(rows, [column]) if column in rows.typed.labels else number_keys(rows.number(column))
