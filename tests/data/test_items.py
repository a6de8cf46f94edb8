import csv
import io
import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextrank.data.columns import Column
from nextrank.data.formats.delimited import read_delimited
from nextrank.data.options import ItemOptions
from nextrank.data.table import TableSpec
from nextrank.errors import DataError
from nextrank.schema.items import ItemText
from nextrank.text.cleaning import clean_categories, clean_paragraphs, clean_text
from tests.support.logs import read_texts

STOVE = ItemText("Stove, 2 burners", "Outdoors", ("Camp\\Hike", "Pots, Pans"), "Light. Quick.")
RECORD = {"item_id": "007", **STOVE._asdict(), "description": ["Light.", "Quick."]}
SAVED_AS = {
    "lines.jsonl": json.dumps(RECORD),
    "array.json": json.dumps([RECORD], indent=1),
    "shop.csv": "Catalog\nSKU;Product Name;Department;Category;Body (HTML);Price\n"
    '007;"<b>Stove</b>,&nbsp;2 burners";Outdoors;Camp\\Hike | Pots, Pans;<p>Light.</p>Quick.;9\n',
    "pandas.csv": pl.DataFrame([{k: str(v) for k, v in json.loads(json.dumps(RECORD)).items()}])
    .with_row_index("")
    .write_csv(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_same_items(save, notes, name):
    assert read_texts(save(SAVED_AS[name], name), report=notes.append) == {"007": STOVE}
    assert notes == []


def test_parquet_gives_the_same_items(tmp_path):
    pl.DataFrame([RECORD]).write_parquet(tmp_path / "items.parquet")
    assert read_texts(tmp_path / "items.parquet") == {"007": STOVE}


def test_json_fields_may_be_absent_null_or_of_mixed_types(save, notes):
    lines = [
        '{"id": 1, "title": 1984, "price": 1.5, "categories": []}',
        '{"id": 2, "title": null, "price": "3", "categories": "a|b"}',
        '{"id": 3, "title": "Half \\ud83d", "description": NaN, "categories": [null, "c"]}',
        '{"id": 4, "title": "Late", "description": "first seen here"}',
    ]
    assert read_texts(save("\n".join(lines), "items.jsonl"), report=notes.append) == {
        "1": ItemText("1984"),
        "2": ItemText(categories=("a", "b")),
        "3": ItemText("Half", categories=("c",)),
        "4": ItemText("Late", description="first seen here"),
    }
    assert "broken characters" in notes[0]
    assert notes[1].endswith("no title for 1 of 4 items")


def test_flags_name_the_columns(save):
    options = ItemOptions(
        id_column="a",
        title_column="b",
        main_category_column="c",
        categories_column="d",
        description_column="e",
    )
    items = read_texts(save("a,b,c,d,e,title\n1,T,M,C,D,no\n"), options)
    assert items == {"1": ItemText("T", "M", ("C",), "D")}


def test_of_two_rows_the_last_wins_where_it_is_filled(save, notes):
    items = read_texts(save("id,title,category\n1,Old,a\n,Lost,b\n1,New,\n"), report=notes.append)
    assert items == {"1": ItemText("New", categories=("a",))}
    assert notes[0].endswith("line 3")
    assert "2 rows describe 1 item" in notes[1]


@pytest.mark.parametrize(
    ("content", "titles"),
    [
        ('id,title\n1,12" pan\n2,pot\n3,5" lid\n', ['12" pan', "pot", '5" lid']),
        ('id, title\n1, "pan, small"\n', ["pan, small"]),
        ('id\ttitle\n1\t"Weird Al" Live\n2\t"Open\n', ['"Weird Al" Live', '"Open']),
    ],
)
def test_loose_quotes_keep_their_rows_apart(save, content, titles):
    assert [text.title for text in read_texts(save(content)).values()] == titles


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text('ab", \n', max_size=6), st.booleans()), min_size=1, max_size=5))
def test_fields_and_line_numbers_agree_with_pythons_csv_reader(fields):
    text = "id,title\n"
    for number, (title, quote) in enumerate(fields):
        bare = "x" + title.replace(",", "").replace("\n", "")
        text += f"{number}," + ('"' + title.replace('"', '""') + '"' if quote else bare) + "\n"
    reader = csv.reader(io.StringIO(text))
    expected = [(*row, reader.line_num - row[1].count("\n")) for row in reader][1:]
    columns = [Column("id", ("id",)), Column("title", ("title",))]
    rows = read_delimited(io.BytesIO(text.encode()), TableSpec(columns), print).rows
    assert rows.rows() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,sku,title\n1,a,T\n", "'id', 'sku'.*--id-column"),
        ("code,title\n1,T\n", "no id column among 'code', 'title'.*--id-column"),
        ("id,label\n1,T\n", "no title column among 'id', 'label'.*--title-column"),
        ('{"foo": 1}\n', "no id column among 'foo'"),
        ("[]", "has no rows"),
        ('{"id": 1, "title": "Café"}'.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_refusals_name_the_cause(save, content, message):
    with pytest.raises(DataError, match=message):
        read_texts(save(content))


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("Salt &amp;amp; Pepper &#8211; 2", "Salt & Pepper \u2013 2"),
        ('<a href="x">Mu</a>g<br/>Tall &lt;i&gt;red&lt;/i&gt;', "Mug Tall red"),
        ("<style>p {color: red}</style>Mug<!-- note -->", "Mug"),
        ("Cafe\u0301\0 \t\n mug", "Café mug"),
        ("Cut&copy <Limited Edition> <5 mm> <A New Hope> R&D;", None),
    ],
)
def test_markup_goes_and_text_stays(raw, clean):
    assert clean_text(raw) == (clean or raw)


@pytest.mark.parametrize(
    "field",
    ["a|b", "a > b", "a &gt; b", "['a', 'b']", '[["a", "b"], ["a"]]', '[{"name": "a"}, "b"]'],
)
def test_categories_in_any_notation(field):
    assert clean_categories(field) == ("a", "b")


def test_brackets_alone_do_not_make_a_list():
    assert clean_paragraphs("[New] A mug [red]") == "[New] A mug [red]"


def test_research_catalogs_read_as_they_are(shared_data):
    movies = read_texts(shared_data / "movielens/movies.csv")
    assert (len(movies), movies["2"].categories) == (9_742, ("Adventure", "Children", "Fantasy"))
    assert not any("(no genres listed)" in text.categories for text in movies.values())
    cards = read_texts(shared_data / "amazon-2023/meta_Gift_Cards.jsonl.gz")
    assert (len(cards), cards["B06ZXTKYHN"].main_category) == (1_137, "Gift Cards")
    assert cards["B06ZXTKYHN"].description.startswith("Amazon.com Gift Cards are")


def test_work_on_a_requests_text_is_bounded():
    accents = "\u0301\u0316" * 5000
    assert clean_text(f"e\u0301 a{accents}")[:3] == "é á"
    assert clean_text(accents).count("\u0316\u0301") > 40  # sorted in pieces, not as one run
    long_list = "[" + "'a'," * 5000 + "]"
    assert clean_paragraphs(long_list) == long_list
