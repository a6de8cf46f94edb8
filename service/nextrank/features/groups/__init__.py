"""Lists the feature groups. To add one, write a file here and add its line to GROUPS."""

from nextrank.features.group import Group
from nextrank.features.groups import (
    again,
    context,
    event_types,
    labels,
    meaning,
    neighbours,
    numbers,
    order,
    popularity,
    repeats,
    rhythm,
    sequence,
    shown,
    taste,
    trend,
    words,
)

GROUPS: list[type[Group]] = [
    neighbours.Neighbours,
    taste.Taste,
    meaning.Meaning,
    words.Words,
    popularity.Popularity,
    sequence.Sequence,
    repeats.Repeats,
    again.Again,
    rhythm.Rhythm,
    event_types.EventTypes,
    trend.Trend,
    shown.Shown,
    numbers.Numbers,
    labels.Labels,
    context.Context,
    order.Order,
]
