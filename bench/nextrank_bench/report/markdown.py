"""A report as Markdown, without its pictures."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, repeat

from nextrank_bench.report.document import (
    BudgetField,
    Intervals,
    Paragraph,
    Part,
    Section,
    Span,
    Table,
    Value,
    Verdict,
)

# Brackets, underscores and the like are left alone where they cannot be markup, for easy reading.
MARKUP = re.compile(
    r"[\\`*<>|&~$#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?= )"
)


def render(title: str, sections: Sequence[Section]) -> str:
    blocks = [f"# {escape(title)}"]
    for section in sections:
        blocks.append("## " + escape(": ".join(filter(None, (section.title, section.subtitle)))))
        blocks += [block for part in section.parts for block in _blocks(part) if block]
    return "\n\n".join(blocks) + "\n"


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _blocks(part: Part) -> Iterator[str]:
    match part:
        case Paragraph(text, warning):
            yield ("> " if warning else "") + escape(text)
        case BudgetField(ms):
            yield f"For a latency budget of {ms:g} ms at the 99th percentile:"
        case Verdict(about, headline, reasons, _, budgets) if not budgets or budgets.now:
            yield f"**{escape(about)}: {escape(headline)}** {escape(reasons)}"
            yield from (f"> {escape(caution)}" for caution in part.cautions)
        case Intervals():
            yield f"### {escape(part.title)}"
            yield "\n".join(f"- {escape(_span(span))}" for span in part.rows)
            yield escape(part.note)
        case Table():
            yield f"### {escape(part.title)}"
            rule = ["---" if i < part.text_columns else "---:" for i in range(len(part.columns))]
            rows = compress(part.rows, [when.now for when in part.budgets] or repeat(True))
            lines = [map(escape, part.columns), rule, *(map(_value, row) for row in rows)]
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            yield escape(part.note)


def _span(span: Span) -> str:
    late = ", over budget" if span.over_budget and span.over_budget.now else ""
    return f"{', '.join(filter(None, (span.group, span.label)))}: {span.text}{late}"


def _value(value: Value) -> str:
    text = f"**{escape(value.text)}**" if value.strong else escape(value.text)
    return f"{text} {escape(value.detail)}".strip()
