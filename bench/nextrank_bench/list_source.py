"""Tells whether the lists in a cases file came from the user's retriever or from nextrank."""

from pathlib import Path

from nextrank_bench.cases import CaseFile
from nextrank_bench.results import ListSource

# `train` saves the user's own lists in a bundle under this name, and its models' under theirs.
CALLERS_LISTS = "retriever"


def list_source(file: CaseFile) -> ListSource:
    if not any(case.retrieved for case in file.cases):
        return "none"
    if bundle_retriever(file) or all(case.from_recommend for case in file.cases):
        return "nextrank"
    return "caller"


def bundle_retriever(file: CaseFile) -> str | None:
    """Return the model that made the lists, if the file lies in a bundle's `cases` folder."""
    path = file.source.file.resolve()
    in_bundle = path.parent.name == "cases" and path.parent.with_name("manifest.json").is_file()
    name = Path(path.name.removesuffix(".gz")).stem
    return name if in_bundle and name != CALLERS_LISTS else None
