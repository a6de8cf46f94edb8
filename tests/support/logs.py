"""Event logs and items as plain values, for comparing."""

from nextrank.data.items import read_items


def read_texts(*arguments, **keywords):
    return {key: item.text for key, item in read_items(*arguments, **keywords).items()}


def sequences(log):
    ids, offsets = [log.item_ids[item] for item in log.sequences.items], log.sequences.offsets
    return {user: ids[offsets[row] : offsets[row + 1]] for row, user in enumerate(log.user_ids)}


def contents(log):
    times = None if log.times is None else log.times.tolist()
    return log.user_ids, log.item_ids, sequences(log), times
