"""Estimates how much a line of each item brings in, from anyone and from one user."""

import numpy as np

from nextrank.numeric.arrays import Ints, Times

LARGEST_LINE = 5  # times the item's typical one, so that one wholesale order does not decide
LINES_OF_DOUBT = 5  # a user is taken to spend as everyone does for this many lines


def usual_lines(rows: Ints, values: Times, items: int) -> Times:
    """Return each item's mean line, or NaN without any. A last NaN stands for unknown items."""
    rows, values = rows[values > 0], values[values > 0]
    counts = np.bincount(rows, minlength=items + 1).astype(np.float64)
    counts[counts == 0] = np.nan
    typical = np.exp(np.bincount(rows, np.log(values), items + 1) / counts)
    capped = np.minimum(values, LARGEST_LINE * typical[rows])
    means: Times = np.bincount(rows, capped, items + 1) / counts
    return means


def expected_money(usual: Times, places: Ints, spent: Times, others_spend: Times) -> Times:
    """Return what this user would spend on each candidate, whose `usual` line is given.

    The other arrays follow the history: which candidate each event's item is or -1, what the user
    spent or NaN, and that item's usual line.
    """
    is_compared = (spent > 0) & (others_spend > 0)
    ratios = np.log(spent[is_compared] / others_spend[is_compared])
    usual = usual * np.exp(ratios.sum() / (len(ratios) + LINES_OF_DOUBT))
    is_own = (spent >= 0) & (places >= 0)
    sums, counts = (np.bincount(places[is_own], each, len(usual)) for each in (spent[is_own], None))
    is_known = ~np.isnan(usual)
    counts = counts + is_known
    expected: Times = (sums + np.nan_to_num(usual)) / np.where(counts > 0, counts, np.nan)
    return expected
