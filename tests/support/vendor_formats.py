"""The three vendor APIs as a fake speaks them: strict about requests, exact in its replies.

Requests and replies pass through the SDKs' own types, so they cannot drift from the real formats.
"""

import json
import re
from dataclasses import dataclass
from functools import cache

from openai.types import Decision, decision_create_params
from openai.types.responses import Response, ResponseTextConfigParam, response_create_params
from openai.types.shared_params import Reasoning
from pydantic import TypeAdapter
from typesafe_sdk._schemas.models import SystemOneRequest, SystemOneResponse

adapter = cache(TypeAdapter)


class Rejected(Exception):
    def __init__(self, code, status=400):
        self.code, self.status = code, status


def require(condition, code, status=400):
    if not condition:
        raise Rejected(code, status)


@dataclass
class Call:
    """One request that a fake vendor accepted."""

    api: object
    body: dict
    history: str
    labels: list
    options: list  # each candidate's text, as presented

    @property
    def tokens(self):
        return len((self.history + "".join(self.options)).encode()) // 4 + 4 * len(self.options)


def rounded(weights):
    total = sum(weights)
    return [round(weight / total, 2) for weight in weights]


class JevAPI:
    name = "jev"

    def parse(self, body):
        require(body.keys() <= SystemOneRequest.model_fields.keys(), "api_usage_error")
        request = SystemOneRequest.model_validate(body)
        require(re.fullmatch(r"jev-(\d+\.\d+\.\d+|latest)", request.model), "api_usage_error")
        [question] = request.questions.values()
        criteria = question.root.criteria
        require(1 <= len(criteria) <= 255, "api_usage_error")
        call = Call(self, body, json.dumps(request.state), [*criteria], [*criteria.values()])
        require(call.tokens <= 32_000, "max_tokens_exceeded")
        return call

    def answer(self, call, weights):
        return self.with_probabilities(call, rounded(weights))

    def with_probabilities(self, call, values):
        answer = {
            "type": "choice",
            "choice": call.labels[values.index(max(values))],
            "confidence": 0.5,
            # A map promises no order.
            "probabilities": dict(reversed([*zip(call.labels, values, strict=False)])),
        }
        body = {
            "model": call.body["model"].replace("latest", "1.14.0"),
            "answers": dict.fromkeys(call.body["questions"], answer),
            "usage": {"input_tokens": call.tokens, "output_tokens": 38},
        }
        SystemOneResponse.model_validate(body)
        return body

    def error(self, code, message):
        return {"detail": {"error_type": code, "message": message}}


class OpenAIAPI:
    def error(self, code, message):
        return {"error": {"message": message, "type": "error", "param": None, "code": code}}

    def usage(self, call, output_tokens):
        return {
            "input_tokens": call.tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": call.tokens + output_tokens,
        }


class DecisionsAPI(OpenAIAPI):
    name = "decisions"

    def parse(self, body):
        params = decision_create_params
        adapter(params.DecisionCreateParams).validate_python(body, extra="forbid")
        require(body["model"] == "gpt-6-luna", "model_not_found", 404)
        require(isinstance(body["input"], str | list), "invalid_type")
        # Fields typed as Iterable are checked lazily, so each level needs its own pass.
        [question] = body["questions"]
        adapter(params.QuestionQuestionParamChoice).validate_python(question, extra="forbid")
        choices = adapter(list[params.QuestionQuestionParamChoiceChoice]).validate_python(
            question["choices"], extra="forbid", strict=True
        )
        labels = [choice["value"] for choice in choices]
        require(len(labels) >= 2, "array_below_min_length")
        require(len(labels) <= 255, "array_above_max_length")
        require(len(set(labels)) == len(labels), "duplicate_choice")
        return Call(self, body, body["input"], labels, [c["description"] for c in choices])

    def answer(self, call, weights):
        return self.with_probabilities(call, rounded(weights))

    def with_probabilities(self, call, values):
        return self._decision(
            call,
            type="choice",
            choice=call.labels[values.index(max(values))],
            confidence=0.5,
            probabilities=[
                {"value": label, "probability": value}
                for label, value in zip(call.labels, values, strict=False)
            ],
        )

    def refusal(self, call, message):
        return self._decision(call, type="refusal")

    def _decision(self, call, **answer):
        answers = [{"name": call.body["questions"][0].get("name"), **answer}]
        body = {"model": call.body["model"], "answers": answers, "usage": self.usage(call, 0)}
        Decision.model_validate(body)
        return body


class ResponsesAPI(OpenAIAPI):
    name = "gpt"

    def parse(self, body):
        known = response_create_params.ResponseCreateParamsNonStreaming.__annotations__
        require(body.keys() <= known.keys(), "unknown_parameter")
        require(body["model"].startswith("gpt-"), "model_not_found", 404)
        reasoning = adapter(Reasoning).validate_python(body.get("reasoning", {}), extra="forbid")
        effort = reasoning.get("effort", "none")
        require(effort == "none" or "temperature" not in body, "unsupported_value")
        reasons = not re.match("gpt-(4|plain)", body["model"])
        require(reasons or not reasoning, "unsupported_parameter")
        require(body.get("max_output_tokens", 16) >= 16, "integer_below_min_value")
        adapter(ResponseTextConfigParam).validate_python(body["text"], extra="forbid")
        schema = body["text"]["format"]["schema"]
        require(
            schema["type"] == "object"
            and schema.get("additionalProperties") is False
            and set(schema["required"]) == set(schema["properties"])
            and "uniqueItems" not in json.dumps(schema),
            "invalid_json_schema",
        )
        numbered = re.findall(r"^\[(\d+)\] ?(.*)$", body["input"], re.MULTILINE)
        history = "\n".join(re.findall(r"^- (.*)$", body["input"], re.MULTILINE))
        return Call(self, body, history, [int(n) for n, _ in numbered], [t for _, t in numbered])

    def answer(self, call, weights):
        order = sorted(range(len(weights)), key=lambda position: -weights[position])
        text = json.dumps({"ranking": [call.labels[position] for position in order]})
        if 3 * len(order) > call.body["max_output_tokens"]:
            return self.with_text(call, text[: len(text) // 2], "max_output_tokens")
        return self.with_text(call, text)

    def with_text(self, call, text, incomplete_reason=None):
        part = {"type": "output_text", "text": text, "annotations": []}
        return self._response(call, part, incomplete_reason)

    def refusal(self, call, message):
        return self._response(call, {"type": "refusal", "refusal": message}, None)

    def _response(self, call, part, incomplete_reason):
        status = "incomplete" if incomplete_reason else "completed"
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": status}
        body = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1_798_000_000,
            "model": call.body["model"],
            "status": status,
            "error": None,
            "incomplete_details": incomplete_reason and {"reason": incomplete_reason},
            # The message need not come first.
            "output": [
                {"type": "reasoning", "id": "rs_1", "summary": []},
                {**message, "content": [part]},
            ],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": self.usage(call, 3 * len(call.labels)),
        }
        Response.model_validate(body)
        return body


APIS = {"/v1/systemone": JevAPI(), "/v1/decisions": DecisionsAPI(), "/v1/responses": ResponsesAPI()}
