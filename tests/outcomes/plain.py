"""Recounts an export as the docs describe it, with everything in view and no cleverness."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime


def read(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]


def day(time):
    return str(datetime.fromtimestamp(time, UTC).date())


def ids(row):
    return {(name, row[name]) for name in ("user_id", "anonymous_id") if row.get(name)}


def who(row):
    return max(ids(row), default=None)  # the user, or else the visitor


def recount(folder):
    """Return {(day, scenario, figure): count}, and the same for items and for the shop."""
    rankings = [row for row in read(folder, "rankings") if not row["shadow_of"]]
    events, counts, users = read(folder, "events"), Counter(), defaultdict(set)
    by_id, by_person, linked = {row["ranking_id"]: row for row in rankings}, {}, defaultdict(set)
    for row in [*rankings, *read(folder, "users")]:
        for each in ids(row):
            linked[each] |= ids(row)
    for row in rankings:
        place = day(row["time"]), row["scenario"]
        counts[*place, "rankings"] += 1
        counts[*place, "clicks"] += len({*row["targets"]} & {*row["shown"]})
        counts[*place, "fallbacks"] += row["fallback"] is not None
        counts.update(("shown", item) for item in row["shown"])
        users[place] |= {who(row)} - {None}
        for each in ids(row):
            by_person.setdefault(each, []).append(row)
    counts.update({(*place, "users"): len(found) for place, found in users.items()})

    def source(event):
        if event["ranking_id"]:
            found = [by_id[event["ranking_id"]]] if event["ranking_id"] in by_id else []
        else:
            own = [row for each in ids(event) for row in by_person.get(each, ())]
            found = [row for row in own if 0 <= event["time"] - row["time"] <= 1800]
        found = [row for row in found if event["item_id"] in row["shown"]]
        return max(found, key=lambda row: row["time"], default=None)

    clicks, orders = defaultdict(list), defaultdict(list)
    for event in events:
        if event["type"] == "purchase":
            person = max(linked[who(event)] | ids(event))
            orders[person, event.get("order_id") or event["time"]].append(event)
        elif event["type"] != "return" and (ranking := source(event)):
            clicks[who(event), event["item_id"]].append((event["time"], ranking["scenario"] or ""))
    for lines in orders.values():
        when, credits = day(min(line["time"] for line in lines)), []
        counts["shop", "orders"] += 1
        for line in lines:
            ranking = source(line)
            credit = ranking and (ranking["time"], ranking["scenario"] or "")
            if not (ranking and line["ranking_id"]):
                people = linked[who(line)] | ids(line)
                earlier = [click for each in people for click in clicks[each, line["item_id"]]]
                recent = [click for click in earlier if 0 <= line["time"] - click[0] <= 7 * 86_400]
                credit = max(recent, default=credit)
            counts["shop", "money"] += line.get("value") or 0
            if credit:
                credits.append(credit)
                counts[when, credit[1] or None, "money"] += line.get("value") or 0
                counts["bought", line["item_id"]] += 1
        if credits:
            counts[when, max(credits)[1] or None, "orders"] += 1
    return +counts


def days_of(counts):
    return {key: round(count, 4) for key, count in counts.items() if len(key) == 3}


def days_in(stats):
    names = ("rankings", "users", "clicks", "orders", "money", "fallbacks")
    return {
        (row["day"], row["scenario"], name): round(row[name], 4)
        for row in stats["days"]
        for name in names
        if row[name]
    }
