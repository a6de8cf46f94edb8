"""Downloads and converts MovieLens."""

import shutil
import zipfile
import zlib
from pathlib import Path

from nextrank.data.columns import Column
from nextrank.data.formats import read_tables
from nextrank.data.formats.unpacking import errors_naming
from nextrank.data.items import read_items
from nextrank.data.options import ItemOptions, Report
from nextrank.data.public.download import download
from nextrank.data.public.output import Converted, write
from nextrank.data.table import TableSpec
from nextrank.errors import DataError

URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
COUNTS_IN_2018 = (610, 9_724, 100_836)  # users, rated items, events

_TERMS = "README.txt"
_RATING_COLUMNS = {
    "user_id": "userId",
    "item_id": "movieId",
    "rating": "rating",
    "timestamp": "timestamp",
}


def fetch(folder: Path) -> Path:
    """GroupLens may replace this archive, so it is checked by its own CRCs, not a pinned hash."""
    path = folder / URL.rpartition("/")[2]
    download(URL, path)
    try:
        with zipfile.ZipFile(path) as archive:
            for name in ("ratings.csv", "movies.csv", _TERMS):
                (folder / name).write_bytes(archive.read(f"{path.stem}/{name}"))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        path.unlink()
        raise DataError(
            f"{path} was damaged ({error}) and was removed. Run the command again."
        ) from None
    return folder


def convert(folder: Path, out: Path, report: Report) -> Converted:
    ratings = folder / "ratings.csv"
    columns = [Column(role, (name,), required=True) for role, name in _RATING_COLUMNS.items()]
    (events,) = read_tables(ratings, TableSpec(columns), report)
    with errors_naming(ratings):
        for column in columns:
            events.choose(column)
    movies = read_items(folder / "movies.csv", ItemOptions(), report)
    items = (
        {"item_id": item_id, "title": text.title, "categories": text.categories}
        for item_id, (text, _) in movies.items()
    )
    converted = write(out, events.rows.select(*_RATING_COLUMNS), items)
    if (folder / _TERMS).exists():  # the licence asks that it travel with the data
        shutil.copyfile(folder / _TERMS, out / "MOVIELENS-README.txt")
    if (converted.users, converted.items, converted.events) != COUNTS_IN_2018:
        report(f"{ratings} is not the September 2018 release of ml-latest-small")
    return converted
