"""Links lead somewhere, and the troubleshooting page quotes messages that exist."""

import ast
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.deploy.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def inlines(page, after=None):
    """The page's runs of text, or only those that follow the given token types."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    for at, token in enumerate(tokens):
        before = [each.type for each in tokens[at - len(after or ()) : at]]
        if token.type == "inline" and before == (after or []):
            yield token.children


def anchors(page):
    """As GitHub makes them."""
    titles = ("".join(part.content for part in line) for line in inlines(page, ["heading_open"]))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, page):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or url.fragment in anchors(target))


def links(page):
    parts = (part for line in inlines(page) for part in line)
    return [link for part in parts if (link := part.attrGet("href") or part.attrGet("src"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_troubleshooting_page_quotes_the_source():
    sources = [*ROOT.glob("service/nextrank/**/*.py"), *ROOT.glob("bench/nextrank_bench/**/*.py")]
    strings = "\n".join(
        node.value
        for path in sources
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    first_cells = inlines(ROOT / "docs" / "troubleshooting.md", ["tr_open", "td_open"])
    quoted = [part.content for cell in first_cells for part in cell if part.type == "code_inline"]
    assert quoted
    assert [message for message in quoted if message not in strings] == []
