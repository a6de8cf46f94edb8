"""The same users under several retrievers."""

from collections.abc import Iterator, Sequence

from nextrank_bench.analysis.grouping import grouped
from nextrank_bench.analysis.panels import Panel
from nextrank_bench.results import Row


def retriever_rows(panels: Sequence[Panel]) -> list[Row]:
    rows = []
    for group in _comparable(panels):
        shared = set.intersection(*({(c.key, c.question) for c in p.cases} for p in group))
        for panel in group if shared else ():
            places = [i for i, c in enumerate(panel.cases) if (c.key, c.question) in shared]
            rows += [
                {
                    **{name: panel.key[name] for name in ("dataset", "protocol", "k", "retriever")},
                    "retrievers": ", ".join(member.retriever for member in group),
                    "label": label,
                    "users": len(set(panel.users[places])),
                    "cases": len(shared),
                    **outcome.returned.of(places).means(),
                }
                for label, outcome in panel.outcomes.items()
            ]
    return rows


def _comparable(panels: Sequence[Panel]) -> Iterator[list[Panel]]:
    """Files that ran together are compared with each other, and so are those that ran alone."""

    def together(panel: Panel) -> tuple[object, ...]:
        setting, cases = panel.first.setting, panel.first.run.summary.cases
        files = frozenset(c.fingerprint for c in cases if panel.first.peers)
        return setting.dataset, setting.protocol, setting.seed, panel.key["k"], files

    compared = set()
    for key, group in sorted(grouped(panels, together).items(), key=lambda item: not item[0][-1]):
        by_retriever = grouped(group, lambda panel: panel.retriever)
        names = (*key[:-1], *by_retriever)
        if len(by_retriever) > 1 and names not in compared:
            compared.add(names)
            yield [max(same, key=lambda p: len(p.cases)) for same in by_retriever.values()]
