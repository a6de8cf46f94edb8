"""The way of an ordinary request stays short, and its fields are declared once."""

import threading
from inspect import signature

from nextrank import calls
from nextrank.engine.parsing import RequestParser
from nextrank.settings import Settings
from tests.support.server import serve


def test_an_ordinary_rerank_runs_under_100_functions(market_bundle, caplog):
    called, counting = set(), threading.Event()

    def note(frame, event, argument):
        is_ours = frame.f_globals.get("__name__", "").startswith("nextrank.")
        if (
            counting.is_set()
            and is_ours
            and "<" not in frame.f_code.co_name + frame.f_code.co_filename
        ):
            called.add(frame.f_code.co_qualname)
            if frame.f_code.co_name == "record" and event == "return":
                counting.clear()

    caplog.set_level("INFO", "nextrank")
    threading.setprofile(note)
    try:
        with serve(bundle=market_bundle, enabled_backends=["fusion"], api_keys=["key"]) as client:
            body = {"history": ["i1", "i2"], "candidates": ["i3", "i4", "i5"]}
            client.post("/rerank", json=body)
            client.get("/healthz")
            counting.set()
            assert client.post("/rerank", json=body).status_code == 200
    finally:
        threading.setprofile(None)
    assert "FusionModel.rank" in called
    assert len(called) < 100, sorted(called)


def test_the_python_methods_name_every_field_of_a_request():
    for path, model in RequestParser(Settings()).models.items():
        named = set(signature(getattr(calls, path[1:])).parameters) - {"options"}
        assert named | set(calls.Options.__annotations__) == set(model.model_fields)
