"""Parts of a /rerank answer."""

import numpy as np


def ids(answer):
    return [result["id"] for result in answer["results"]]


def scores(answer):
    return {result["id"]: result["score"] for result in answer["results"]}


def warnings(answer):
    return [warning["code"] for warning in answer["warnings"]]


def assert_answers_as_stored(client, answers):
    for each in answers:
        answer = client.post(each["path"], json=each["request"]).json()
        assert ids(answer) == each["ids"], each["request"]
        scores = [result["score"] for result in answer["results"]]
        # As floats, a score of None is NaN.
        np.testing.assert_allclose(*np.array([scores, each["scores"]], float), rtol=1e-3, atol=1e-6)
        assert (answer["backend"], answer.get("removed")) == (each["backend"], each["removed"])
        assert [warning["code"] for warning in answer["warnings"]] == each["warnings"]
