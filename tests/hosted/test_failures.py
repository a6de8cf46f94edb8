"""A failed attempt: whether it is worth another, and that it gives nothing away."""

import gzip
import json
import logging
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from nextrank.backends.hosted.failures import retry_after_s
from nextrank.errors import BackendError, UnusableAnswerError
from tests.hosted.calling import ALL, OPENAI, score
from tests.support import vendors
from tests.support.vendors import ECHO, KEY, SECRET, error, raw


def gzipped(content):
    return lambda call: vendors.Raw(200, gzip.compress(content), {"content-encoding": "gzip"})


FAILURES = {
    "rate limit": (error(429, "rate_limit_exceeded"), True, "concurrency"),
    "overloaded": (error(529), True, "overloaded"),
    "gateway page": (raw(f"<html>{ECHO}".encode(), 502), True, "HTTP 502"),
    "dropped": (vendors.drop, True, "dropped"),
    "dropped midway": (vendors.drop_midway, True, "dropped"),
    "quota": (error(429, "insufficient_quota"), False, "billing"),
    "credit": (error(429, "credit_balance_exhausted"), False, "billing"),
    "bad key": (error(401, "invalid_api_key"), False, "_API_KEY"),
    "forbidden": (error(403), False, "may use this model"),
    "no route": (error(404), False, "base_url"),
    "redirect": (error(307, headers={"location": "/moved"}), False, "HTTP 307"),
    "invalid": (error(422, {"odd": ECHO}), False, "rejected the request"),
    "too long": (error(400, "max_tokens_exceeded"), False, "max_prompt_tokens"),
    "unsupported": (error(400, "unsupported_parameter"), False, "reasoning_effort"),
    "endless": (raw(b"", ending="endless"), False, "max_reply_bytes"),
    "endless error": (raw(b"", 500, "endless"), False, "max_reply_bytes"),
    "large once unpacked": (gzipped(b" " * 5_000_000), False, "max_reply_bytes"),
    "junk": (vendors.junk, False, "format"),
    "not text": (raw(b"\xff\xfe\x00"), False, "format"),
    "empty": (raw(b""), False, "format"),
    "wrong shape": (lambda call: {"answers": ECHO, "output": ECHO}, False, "format"),
}


@pytest.mark.parametrize("name", ["jev", "decisions"])
@pytest.mark.parametrize("kind", FAILURES)
def test_a_failure_is_one_call_and_says_what_to_do_in_our_words(name, kind, vendor, caplog):
    vendor.default, transient, advice = FAILURES[kind]
    for logger in (None, "openai", "typesafe_sdk", "httpx2", "httpcore2"):
        caplog.set_level(logging.DEBUG, logger)
    with pytest.raises(BackendError, match=advice) as raised:
        score(name)
    failure = raised.value
    assert (failure.transient, len(vendor.calls)) == (transient, 1)
    assert isinstance(failure, UnusableAnswerError) == (kind == "too long")
    assert (failure.__cause__, failure.__context__) == (None, None)
    shown = "".join(traceback.format_exception(failure)) + caplog.text
    assert not any(private in shown for private in (KEY, SECRET, "Camp stove"))


@pytest.mark.parametrize("name", ALL)
def test_a_compressed_reply_is_read_up_to_the_setting(name, vendor):
    vendor.default = lambda call: gzipped(json.dumps(vendors.by_overlap(call)).encode())(call)
    assert score(name).values.argmax() == 1
    with pytest.raises(BackendError) as raised:
        score(name, max_reply_bytes=100)
    assert raised.value.code == "reply_too_large"


@pytest.mark.parametrize("name", ["jev", "gpt-6-luna"])
@pytest.mark.parametrize("behaviour", [vendors.hang, vendors.trickle])
def test_the_timeout_bounds_the_whole_attempt(name, behaviour, vendor):
    vendor.default = behaviour
    with pytest.raises(BackendError, match=r"`timeout_s` of 0\.1 s") as raised:
        score(name, timeout_s=0.1)
    assert raised.value.transient


@pytest.mark.parametrize("name", ALL)
def test_a_refused_connection_is_transient(name):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(BackendError, match="base_url") as raised:
            score(name, base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
    assert raised.value.transient


@pytest.mark.parametrize("name", OPENAI)
def test_an_openai_url_without_v1_points_at_the_setting(name, vendor):
    with pytest.raises(BackendError, match="base_url"):
        score(name, base_url=vendor.url)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("status", [429, 529])
def test_the_vendors_wait_is_passed_on(name, status, vendor):
    vendor.then(error(status, headers={"Retry-After": "7"}))
    with pytest.raises(BackendError) as raised:
        score(name)
    assert raised.value.retry_after_s == 7


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({}, None),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *[({"retry-after": value}, None) for value in ("-1", "nan", "inf", "soon", "")],
    ],
)
def test_retry_after_in_its_forms(headers, wait):
    assert retry_after_s(headers) == wait


def test_retry_after_as_a_date():
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert retry_after_s({"retry-after": in_an_hour}) == pytest.approx(3600, abs=60)
