"""A report as Markdown, without its plots."""

import re
from collections.abc import Iterator, Sequence

from nextrank_bench.report.document import Paragraph, Part, Section, Table, Value, Verdict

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
        case Verdict(about, headline, reasons):
            yield f"**{escape(about)}: {escape(headline)}** {escape(reasons)}"
        case Table():
            yield f"### {escape(part.title)}"
            rule = ["---" if i < part.text_columns else "---:" for i in range(len(part.columns))]
            lines = [map(escape, part.columns), rule, *(map(_value, row) for row in part.rows)]
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            yield escape(part.note)


def _value(value: Value) -> str:
    text = f"**{escape(value.text)}**" if value.strong else escape(value.text)
    return f"{text} {escape(value.detail)}".strip()
