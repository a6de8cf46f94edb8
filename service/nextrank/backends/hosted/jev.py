"""TypeSafe's Jev, or any server that speaks its format."""

from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from nextrank.backends.base import Scores
from nextrank.backends.hosted import choice, failures
from nextrank.backends.hosted.backend import HostedBackend
from nextrank.backends.hosted.client import VendorReply, Wire
from nextrank.backends.hosted.settings import HostedSettings, Prices
from nextrank.backends.hosted.typesafe_client import TypeSafeClient
from nextrank.backends.resources import Resources


class JevSettings(HostedSettings):
    model: str = Field(default="jev-1.13.0", min_length=1)
    max_prompt_tokens: PositiveInt = 32_000
    max_candidates: int = Field(default=choice.MAX_OPTIONS, ge=2, le=choice.MAX_OPTIONS)
    instructions: str = Field(default=choice.INSTRUCTIONS, min_length=1)


class JevAnswer(Wire):
    choice: str | None = None
    probabilities: dict[str, float] = Field(default_factory=dict)


class JevReply(VendorReply):
    answers: dict[str, JevAnswer]


class Jev(HostedBackend[JevReply]):
    Settings = JevSettings
    settings: JevSettings
    reply_type = JevReply
    score_type = "choice_probability"
    list_prices: ClassVar = dict.fromkeys(
        ("jev-1.13.0", "jev-1.14.0", "jev-latest"), Prices(input=0.042)
    )

    def __init__(self, settings: JevSettings, resources: Resources) -> None:
        super().__init__(settings, resources, TypeSafeClient(settings), settings.instructions)

    def request_body(self, history: list[str], candidates: list[str]) -> dict[str, Any]:
        question = {
            "type": "choice",
            "instructions": self.settings.instructions,
            "criteria": dict(zip(choice.LABELS, candidates, strict=False)),
        }
        return {
            "model": self.model,
            "state": {"history": history},
            "questions": {choice.QUESTION_NAME: question},
        }

    def read(self, reply: JevReply, count: int) -> Scores:
        answer = reply.answers.get(choice.QUESTION_NAME)
        if answer is None:
            raise failures.malformed(self.vendor, "does not answer the question")
        return choice.read_choice(self.vendor, answer.choice, answer.probabilities, count)
