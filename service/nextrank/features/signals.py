"""Fits, loads and computes all of a bundle's feature groups."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numba.extending import overload

from nextrank.errors import DataError
from nextrank.features.group import Group, Past
from nextrank.features.groups import GROUPS
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Arrays, Floats
from nextrank.numeric.compiled import PART_OPTIONS, read_only

SHARED = "sasrec"  # a group's field of this name gets that model's weights, which are stored once


def fit_groups(past: Past) -> tuple[dict[str, dict[str, Any]], Arrays]:
    """Fit every group, and return each group's windows and the tables of all groups."""
    windows: dict[str, dict[str, Any]] = {}
    tables: Arrays = past.attributes._asdict()
    tables["has_events"] = np.pad(past.counts > 0, (0, len(past.terms) - past.items))
    for kind in GROUPS:
        fields = kind.fit(past)._asdict()
        fields.pop(SHARED, None)
        arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
        if taken := tables.keys() & arrays.keys():
            raise ValueError(f"Two feature groups have a table named {taken}.")
        tables |= arrays
        windows[kind.__name__] = {name: fields[name] for name in fields if name not in arrays}
    return windows, tables


class Signals:
    def __init__(self, layout: Layout, tables: Arrays, sasrec: SASRecModel) -> None:
        known = {kind.__name__: kind for kind in GROUPS}
        if unknown := layout.groups.keys() - known.keys():
            raise DataError(f"This release lacks the signals {sorted(unknown)}. Upgrade nextrank.")
        self.kinds = [known[name] for name in layout.groups]
        # Newer groups that need no fitting are added. One compiled call then serves all bundles
        # whose groups are the first of GROUPS, and the others get only those with signals.
        newer = [kind for kind in GROUPS if kind not in self.kinds and _has_defaults(kind)]
        is_usual = self.kinds + newer == GROUPS
        self.kinds += [kind for kind in newer if is_usual or kind.signals(layout)]
        stored = {name: _for_numba(table) for name, table in tables.items()}
        self.groups = tuple(
            _loaded(
                kind, {**stored, **layout.groups.get(kind.__name__, {}), SHARED: sasrec.network}
            )
            for kind in self.kinds
        )
        by_group = [kind.signals(layout) for kind in self.kinds]
        self.starts = np.cumsum([0, *(sum(len(s.parts) for s in group) for group in by_group)])
        signals = [signal for group in by_group for signal in group]
        self.signal_of = {f"{s.name}.{part}": s.name for s in signals for part in s.parts}
        self.names = [f"{s.name}.{part}" for s in signals for part in s.parts]
        self.meanings = {signal.name: signal.meaning for signal in signals if signal.meaning}


def _has_defaults(kind: Any) -> bool:
    return len(kind._field_defaults) == len(kind._fields)


def _loaded(kind: Any, values: Mapping[str, Any]) -> Group:
    defaults = {
        n: _for_numba(v) if isinstance(v, np.ndarray) else v
        for n, v in kind._field_defaults.items()
    }
    fields = (values[name] if name in values else defaults[name] for name in kind._fields)
    return cast(Group, kind._make(tuple(v) if isinstance(v, list) else v for v in fields))


def _for_numba(table: Any) -> Any:
    """Return a read-only table. numba has no 16-bit floats, so those are passed as their bits."""
    table = np.ascontiguousarray(table)
    return read_only(table.view(np.uint16) if table.dtype == np.float16 else table)


def compute(group: Group, lineup: Lineup, out: Floats) -> None:
    group.compute(lineup, out)


@overload(compute, jit_options=PART_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_compute(self: Any, lineup: Any, out: Any) -> Any:
    """Tell numba to call the group's own `compute`, as it knows no methods of a NamedTuple."""
    return self.instance_class.compute
