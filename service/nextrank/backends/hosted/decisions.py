"""OpenAI's Decisions API."""

from typing import Any, ClassVar

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from nextrank.backends.base import Scores
from nextrank.backends.hosted import choice, failures
from nextrank.backends.hosted.backend import HostedBackend
from nextrank.backends.hosted.client import VendorReply, Wire
from nextrank.backends.hosted.openai_client import OpenAIClient, OpenAISettings
from nextrank.backends.hosted.settings import Prices
from nextrank.backends.resources import Resources


class DecisionsSettings(OpenAISettings):
    model: str = Field(default="gpt-6-luna", min_length=1)
    max_candidates: int = Field(default=choice.MAX_OPTIONS, ge=2, le=choice.MAX_OPTIONS)
    instructions: str = Field(default=choice.INSTRUCTIONS, min_length=1)


class Option(TypedDict):  # a few times cheaper than a model, and there are up to 255
    value: str
    probability: float


class Decision(Wire):
    type: str
    choice: str | None = None
    probabilities: list[Option] = Field(default_factory=list)


class DecisionsReply(VendorReply):
    answers: list[Decision]


class Decisions(HostedBackend[DecisionsReply]):
    Settings = DecisionsSettings
    settings: DecisionsSettings
    reply_type = DecisionsReply
    score_type = "choice_probability"
    list_prices: ClassVar = {"gpt-6-luna": Prices(input=0.10)}

    def __init__(self, settings: DecisionsSettings, resources: Resources) -> None:
        client = OpenAIClient(settings, "/decisions")
        super().__init__(settings, resources, client, settings.instructions)

    def request_body(self, history: list[str], candidates: list[str]) -> dict[str, Any]:
        question = {
            "type": "choice",
            "name": choice.QUESTION_NAME,
            "instructions": self.settings.instructions,
            "choices": [
                {"value": label, "description": line}
                for label, line in zip(choice.LABELS, candidates, strict=False)
            ],
        }
        return {
            "model": self.model,
            "input": orjson.dumps({"history": history}).decode(),
            "questions": [question],
            **self.settings.cache_fields(),
        }

    def read(self, reply: DecisionsReply, count: int) -> Scores:
        if len(reply.answers) != 1:
            raise failures.malformed(self.vendor, "does not answer the question")
        answer = reply.answers[0]
        if answer.type == "refusal":
            raise failures.refusal(self.vendor)
        probabilities = {option["value"]: option["probability"] for option in answer.probabilities}
        if len(probabilities) != len(answer.probabilities):
            raise failures.malformed(self.vendor, "names an option twice")
        return choice.read_choice(self.vendor, answer.choice, probabilities, count)
