"""What `pointwise` and `listwise` have in common: a prompt frame, a tokenizer and a runner."""

import logging
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from nextrank.backends.base import Backend
from nextrank.backends.item_text import fill
from nextrank.backends.llm.runner import Labels, Runner
from nextrank.backends.llm.settings import LLMSettings
from nextrank.backends.llm.tokenizer import ChatTokenizer
from nextrank.backends.resources import Resources
from nextrank.errors import ConfigError

log = logging.getLogger(__name__)

LONGEST_DEFAULT_PROMPT = 32_768
OPEN_THOUGHT = re.compile(r"<([\w:]*(?:think|thought)\w*)>\s*\Z")
WANTS_A_SPACE = re.compile(r"[\w:.,;!? ]\Z")  # "Answer:" does; "[" and "</think>" do not


class LLMBackend(Backend):
    reads_cart = reads_search = True
    settings: LLMSettings
    slot: ClassVar[str]  # the placeholder that candidates go into

    def __init__(self, settings: LLMSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self.model = settings.model
        source = settings.tokenizer or settings.model
        self.tokenizer = resources.shared(("tokenizer", source), lambda: ChatTokenizer(source))
        # The chat template runs once, here, so it never sees an item's text.
        self.frame = self.tokenizer.chat_frame(settings.system_template, settings.user_template)
        self._close_open_thought()
        self.frame += settings.answer_prefix.rstrip(" ")
        self._check_frame()
        self.budget = self._prompt_budget()
        self.labels = self.find_labels()
        self.runner = _open_runner(settings, resources)  # last, as it can take minutes

    @abstractmethod
    def find_labels(self) -> Labels:
        """The answers whose logits are read."""

    def single_token_labels(self, choices: Sequence[str]) -> Labels:
        """Each as the model would write it next; empty if fewer than two are one token."""
        gap = " " if WANTS_A_SPACE.search(self.settings.answer_prefix) else ""
        # Many tokenizers give the space before a digit a token of its own.
        for frame, lead in ((self.frame, gap), (self.frame + " ", "")):
            found = self.tokenizer.single_token_answers(frame, [lead + each for each in choices])
            if len(found) >= 2:
                self.frame = frame
                return {answer.strip(): token for answer, token in found.items()}
        return {}

    def write(self, history_lines: Sequence[str], slots: Sequence[str]) -> tuple[str, list[str]]:
        """A prompt for each filling of the slot: their common head, and the rest of each."""
        history = "\n".join(history_lines)
        head, slot, rest = self.frame.partition(f"{{{self.slot}}}")
        tails = [fill(slot + rest, history=history, **{self.slot: text}) for text in slots]
        return fill(head, history=history), tails

    def _close_open_thought(self) -> None:
        """Inside a thought the next token starts a sentence, and says nothing about the labels."""
        opened = OPEN_THOUGHT.search(self.frame)
        if opened and f"</{opened[1]}>" not in self.settings.answer_prefix:
            self.frame += f"\n</{opened[1]}>\n\n"
            log.warning(
                "%s always thinks before it answers. It is scored after an empty thought, which it "
                "was not trained for. Prefer an instruction-tuned model.",
                self.model,
            )

    def _check_frame(self) -> None:
        for placeholder in ("{history}", f"{{{self.slot}}}"):
            _, *following = self.frame.split(placeholder)
            if not following:
                raise ConfigError(f"`user_template` or `system_template` needs {placeholder}.")
            if any(map(self.tokenizer.completes_control_token, following)):
                raise ConfigError(
                    f"Put a space or a line break after {placeholder} in the template: item text "
                    "could join with what follows it to make one of the model's control tokens."
                )

    def _prompt_budget(self) -> int:
        asked, context = self.settings.max_prompt_tokens, self.tokenizer.context_tokens
        if asked and context and asked > context:
            raise ConfigError(f"`max_prompt_tokens` is {asked}, but the model reads {context}.")
        # Servers keep one position for the answer.
        budget = asked or min(context or LONGEST_DEFAULT_PROMPT, LONGEST_DEFAULT_PROMPT) - 1
        (empty,) = self.tokenizer.encode([fill(self.frame, history="", **{self.slot: ""})])
        if len(empty) >= budget:
            raise ConfigError(
                f"The templates alone take {len(empty)} tokens; `max_prompt_tokens` is {budget}."
            )
        return budget

    def stalled_s(self) -> float:
        return self.runner.stalled_s()

    async def close(self) -> None:
        await self.runner.close()


def _open_runner(settings: LLMSettings, resources: Resources) -> Runner:
    if settings.engine is None:
        from nextrank.backends.llm.in_process import InProcess

        return InProcess(settings, resources)
    from nextrank.backends.llm.remote import VLLM, LlamaCpp

    return VLLM(settings) if settings.engine == "vllm" else LlamaCpp(settings)
