"""Writes the report on replayed cases."""

from collections.abc import Sequence
from pathlib import Path

from nextrank_bench.analysis.findings import Findings
from nextrank_bench.report import published
from nextrank_bench.report.page import write_page
from nextrank_bench.report.sections import sections
from nextrank_bench.results import FORMAT_VERSION


def write_report(
    findings: Findings, folder: Path, with_published: bool = False, notes: Sequence[str] = ()
) -> Path:
    about = {"format_version": FORMAT_VERSION, "notes": notes}
    if with_published:
        about["published"] = published.figures()
    parts = sections(findings, with_published, notes)
    return write_page(folder, "nextrank bench report", parts, findings, about)
