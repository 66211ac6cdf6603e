"""A block from typed rows and the features that were made of them."""

import numpy as np

from steepest.data.blocks import Block, Sparse
from steepest.kernels.shuffling import scramble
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
    return Block(dense, y[:, None], weights, sparse, offset, ids, _cluster_keys(rows))


def _cluster_keys(rows: Rows) -> np.ndarray | None:
    """Hashes, on which all pieces agree without sharing a list of the clusters."""
    keys = None
    for column in rows.roles.clusters:
        if column in rows.typed.labels:
            levels, codes = rows.typed.labels[column]
            own = levels.hash().to_numpy()[codes]
        else:
            own = np.nan_to_num(rows.number(column) + 0.0, nan=np.inf).view(np.uint64)
        keys = own if keys is None else scramble(scramble(keys) + own)
    return keys
