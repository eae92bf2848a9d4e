"""Long logs, a block of rows at a time. Work arrays then stay in cache, and do not grow with the log."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

BLOCK_ROWS = 2**16


def blocks(epoch: NDArray[np.integer]) -> list[slice]:
    """Runs of about `BLOCK_ROWS` rows that split no epoch. Rows that are not in order make one run."""
    count = round(len(epoch) / BLOCK_ROWS)
    if count < 2 or (epoch[1:] < epoch[:-1]).any():
        return [slice(0, len(epoch))]
    starts = np.unique(np.searchsorted(epoch, epoch[np.arange(count) * len(epoch) // count]))
    return [slice(start, stop) for start, stop in pairwise([*starts, len(epoch)])]


def by_blocks(
    function: Callable[[slice], Sequence[NDArray]], epoch: NDArray[np.integer], *, before: int = 0, after: int = 0
) -> list[NDArray]:
    """What `function` would give for all rows: arrays with an entry for each.

    A row's entries may depend on its own epoch, on the `before` epochs before it and on the `after` epochs after it.
    """
    parts = blocks(epoch)
    if len(parts) == 1:
        return list(function(parts[0]))
    results: list[NDArray] = []
    for rows in parts:
        start, stop = np.searchsorted(epoch, [epoch[rows.start] - before, epoch[rows.stop - 1] + after + 1])
        found = function(slice(start, stop))
        results = results or [np.empty((len(epoch), *each.shape[1:]), each.dtype) for each in found]
        for result, each in zip(results, found, strict=True):
            result[rows] = each[rows.start - start : rows.stop - start]
    return results
