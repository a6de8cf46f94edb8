import csv
import gzip
import hashlib
import io
import json
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.constants
import pytest
from tenacity import wait_none
from typer.testing import CliRunner

from nextrank.cli.data import app
from nextrank.data.events import read_events
from nextrank.data.public import amazon_files, download, movielens
from nextrank.errors import DataError
from nextrank.schema.items import ItemText
from nextrank.schema.sources import Sources
from nextrank.training.options import TrainOptions
from nextrank.training.prepare.dataset import build_dataset
from nextrank.training.prepare.split import split_last
from tests.support.logs import read_texts, sequences

HEADER = "user_id,parent_asin,rating,timestamp,history\n"
ISBNS = ["000X", "0005", "0009", "0001", "0003"]


def benchmark_rows(positions):
    """Twenty users whose events all share one millisecond."""
    return HEADER + "".join(
        f"U{user},{ISBNS[at]},5.0,{1600000000000 + user},{' '.join(ISBNS[:at])}\n"
        for at in positions
        for user in range(20)
    )


TOYS = {
    "Toys.train.csv": benchmark_rows([2, 1, 0]),
    "Toys.valid.csv": benchmark_rows([3]),
    "Toys.test.csv": benchmark_rows([4]),
    "meta_Toys.jsonl": "".join(
        json.dumps({"parent_asin": asin, "title": "Top", "description": ["A", "toy"]}) + "\n"
        for asin in ("000X", "unrated")
    ),
}
MOVIES = {
    "ratings.csv": "userId,movieId,rating,timestamp\r\n1,1,4.0,964982703\r\n1,2,4.0,964981247\r\n",
    "movies.csv": "movieId,title,genres\r\n1,One,A|B\r\n2,Two,(no genres listed)\r\n",
    "README.txt": "Terms",
}


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.server.gets.append((self.path, self.headers["Range"]))
        body = self.answer()
        if self.server.corrupt:
            body = body[::-1]
        self.wfile.write(body[: self.server.cut_after])

    def answer(self):
        name = self.path.rpartition("/")[2]
        whole = self.server.files.get(name, b"")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.takes_ranges
        status = 404 if not whole else 416 if start >= len(whole) else 206 if start else 200
        self.send_response(status)
        if not whole:
            self.send_header("X-Error-Code", "EntryNotFound")
        elif "valid" in name:  # as a file kept in Git
            self.send_header("ETag", hashlib.sha1(b"blob %d\0" % len(whole) + whole).hexdigest())
        else:
            self.send_header("X-Linked-ETag", hashlib.sha256(whole).hexdigest())
        self.send_header("Content-Length", str(len(whole[start:])))
        self.end_headers()
        return whole[start:]

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """Stands in for both hosts in every test, so that none can reach a real one."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name, text in MOVIES.items():
            members.writestr(f"ml-latest-small/{name}", text)
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files = {name: text.encode() for name, text in TOYS.items()}
        server.files["ml-latest-small.zip"] = archive.getvalue()
        server.gets, server.cut_after, server.corrupt, server.takes_ranges = [], None, False, True
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(movielens, "URL", url + "/ml-latest-small.zip")
        monkeypatch.setattr(download._append.retry, "wait", wait_none())
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my data"


@pytest.fixture
def run(out):
    def run(*words):
        arguments = [*map(str, words), "--out", str(out)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


def test_amazon_is_downloaded_once_at_the_pinned_revision(host, run, out):
    printed = run("amazon", "Toys")
    assert "Toys: 20 users, 5 items, 100 interactions" in printed
    assert "no title for 4 of 5 items" in printed
    assert f"nextrank train --events '{out}/events.csv.gz' --items '{out}/items" in printed
    assert read_texts(out / "items.jsonl.gz") == {"000X": ItemText("Top", description="A toy")}
    root = f"/datasets/McAuley-Lab/Amazon-Reviews-2023/resolve/{amazon_files.REVISION}"
    assert host.gets[0][0] == f"{root}/benchmark/5core/last_out_w_his/Toys.train.csv"
    assert host.gets[3][0] == f"{root}/raw/meta_categories/meta_Toys.jsonl"
    run("amazon", "Toys")
    assert len(host.gets) == 4


def test_amazons_order_survives_equal_times(run, out):
    run("amazon", "Toys")
    log = read_events(out / "events.csv.gz")
    assert list(sequences(log).values()) == [ISBNS] * 20
    assert (
        build_dataset(Sources(log, {}), TrainOptions(holdout="time")).test.visible.lengths.sum()
        == 90
    )


def test_a_broken_download_resumes_in_the_next_run(host, run, out):
    host.cut_after = 100
    with pytest.raises(DataError, match="again to resume"):
        run("amazon", "Toys")
    assert [wanted for _, wanted in host.gets[:3]] == [None, "bytes=100-", "bytes=200-"]
    assert not (out / "events.csv.gz").exists()
    host.cut_after, host.gets = None, []
    assert "100 interactions" in run("amazon", "Toys")
    assert host.gets[0][1] == "bytes=500-"


@pytest.mark.parametrize(("kept", "takes_ranges"), [(50, False), (None, True)])
def test_a_part_is_finished_whatever_the_server_says_of_ranges(host, run, out, kept, takes_ranges):
    (out / "downloads").mkdir(parents=True)
    (out / "downloads/Toys.test.csv.part").write_text(TOYS["Toys.test.csv"][:kept])
    host.takes_ranges = takes_ranges
    assert "100 interactions" in run("amazon", "Toys")


@pytest.mark.parametrize("words", [("amazon", "Toys"), ("movielens",)])
def test_a_corrupt_download_is_removed(host, run, words):
    host.corrupt = True
    with pytest.raises(DataError, match="was removed"):
        run(*words)
    host.corrupt = False
    assert "Next: " in run(*words)


def test_pinned_checksums_outrank_the_servers(host, run):
    host.files["Books.train.csv"] = HEADER.encode()
    with pytest.raises(DataError, match="failed its checksum"):
        run("amazon", "Books")


@pytest.mark.parametrize(
    ("category", "message"),
    [("Video Games", "such as Video_Games"), ("Tois", "no 5-core category"), ("Books", "404")],
)
def test_what_the_host_lacks_is_explained(run, category, message):
    with pytest.raises(DataError, match=message):
        run("amazon", category)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("Toys.train.csv", benchmark_rows([0, 1]), "do not add up"),
        ("Toys.test.csv", "user_id,parent_asin\n", "not the benchmark's"),
        ("Toys.valid.csv", None, "has no Toys.valid.csv"),
        ("meta_Toys.jsonl", TOYS["meta_Toys.jsonl"][:-9], "line 2 is not a JSON object"),
        ("meta_Toys.jsonl", '{"parent_asin": "x"}', "another category"),
    ],
)
def test_bad_files_on_disk_leave_earlier_output_alone(save, run, out, name, content, message):
    folder = [save(text, file) for file, text in TOYS.items()][-1].parent
    run("amazon", "Toys", "--from", folder)
    before = {path: path.read_bytes() for path in out.iterdir()}
    save(content, name) if content else (folder / name).unlink()
    with pytest.raises(DataError, match=message):
        run("amazon", "Toys", "--from", folder)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_official_amazon_splits_are_those_of_the_default_holdout(shared_data, host, run, out):
    folder = shared_data / "amazon-2023"
    printed = run("amazon", "All_Beauty", "--from", folder)
    assert "253 users, 356 items, 2,535 interactions" in printed
    assert ("differs" in printed, "--items" in printed, host.gets) == (False, False, [])
    log = read_events(out / "events.csv.gz")
    dataset = build_dataset(Sources(log, {}), TrainOptions())
    test, item_ids = dataset.test, dataset.item_ids
    for name, stage in (("valid", split_last(test.visible, test.target_types)), ("test", test)):
        with gzip.open(folder / f"All_Beauty.{name}.csv.gz", "rt") as file:
            rows = csv.DictReader(file)
            official = {r["user_id"]: [*r["history"].split(), r["parent_asin"]] for r in rows}
        assert official == {
            log.user_ids[user]: [item_ids[item] for item in (*history, target)]
            for user, history, target in zip(
                stage.users, stage.histories(), stage.targets, strict=True
            )
        }


def test_official_metadata_keeps_its_text(shared_data, save, tmp_path, run, out):
    official = shared_data / "amazon-2023/meta_Gift_Cards.jsonl.gz"
    shutil.copy(official, tmp_path)
    for part in amazon_files.SPLITS:
        save(TOYS[f"Toys.{part}.csv"].replace("000X", "B06ZXTKYHN"), f"Gift_Cards.{part}.csv")
    printed = run("amazon", "Gift_Cards", "--from", tmp_path)
    assert printed.count("differs from the official file") == 3
    card = read_texts(official)["B06ZXTKYHN"]
    assert read_texts(out / "items.jsonl.gz") == {"B06ZXTKYHN": card}


def test_movielens_is_downloaded_with_its_terms(run, out):
    assert "not the September 2018 release" in run("movielens")
    assert sequences(read_events(out / "events.csv.gz")) == {"1": ["2", "1"]}
    assert read_texts(out / "items.jsonl.gz")["1"] == ItemText("One", categories=("A", "B"))
    assert (out / "MOVIELENS-README.txt").read_text() == "Terms"


def test_converted_movielens_reads_like_the_original(shared_data, run, out):
    folder = shared_data / "movielens"
    printed = run("movielens", "--from", folder)
    assert printed.startswith("MovieLens: 610 users, 9,724 items, 100,836 interactions")
    converted, original = map(read_events, (out / "events.csv.gz", folder / "ratings.csv"))
    assert sequences(converted) == sequences(original)
    assert read_texts(out / "items.jsonl.gz") == read_texts(folder / "movies.csv")
