"""The rule by which models of ratings take in updates.

A changed user is solved against the items as the fit left them, and a changed item against the users as the fit left
them. Solving either against rows that were themselves solved would be more steps of alternating least squares, each
of which overfits a little further. This way a row depends only on the fit and on its own ratings, so the order and
the batches in which those came make no difference.
"""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.rows import Rows
from kithrec.kernels.jit import Array

MAX_RATERS = 10_000  # With this many, an item's vector is as good as exact.


def emptied(data: Dataset, users: Array) -> Array:
    """The users of whom the data holds nothing, such as the forgotten. What the fit learned of them must go."""
    for rows in (data.history, data.trusts, data.trusters, data.users.features):
        if len(users):
            users = users[rows.select(users).sizes == 0]
    return users


def sampled_raters(data: Dataset, items: Array) -> Rows:
    """The items' packed rows. One with more than MAX_RATERS keeps every so-manyth user, which bounds a solve's cost."""
    raters = data.raters.select(items)
    if not np.count_nonzero(skipped := raters.sizes // MAX_RATERS):
        return raters.packed()
    bare = raters.only().packed()
    keep = bare.index % (1 + skipped)[bare.owners()] == 0
    positions = raters.positions()[keep]
    return bare.filter(keep).only(**{name: column[positions] for name, column in raters.columns.items()})
