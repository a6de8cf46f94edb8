"""A chat model's tokenizer, used so that item text stays text."""

from collections.abc import Iterable, Sequence

from jinja2 import TemplateError
from tokenizers import Encoding, Tokenizer
from transformers import AutoConfig, AutoTokenizer

from nextrank.backends.llm.runner import Prompts, Tokens
from nextrank.errors import ConfigError
from nextrank.text.hub import hub_is_silent

OVERLAP_CHARS = 96


class ChatTokenizer:
    """Safe to use from several threads."""

    def __init__(self, source: str) -> None:
        options = {"trust_remote_code": False, "local_files_only": hub_is_silent(source)}
        try:
            self._chat = AutoTokenizer.from_pretrained(source, **options)
            self._encoder: Tokenizer = self._chat.backend_tokenizer
            config = AutoConfig.from_pretrained(source, **options).get_text_config()
        except Exception as error:
            raise ConfigError(
                f"Cannot load the tokenizer and config.json of {source!r}, which must be a "
                f"Hugging Face model name or folder: {error}"
            ) from error
        if not self._chat.chat_template:
            raise ConfigError(f"{source!r} has no chat template. Use an instruction-tuned model.")
        self._encoder.no_truncation()
        self._encoder.no_padding()
        self.context_tokens: int | None = getattr(config, "max_position_embeddings", None)
        # Markers such as Qwen's <think> and <tool_call> are added but not flagged as special.
        self._control = {
            token_id: token.content
            for token_id, token in self._encoder.get_added_tokens_decoder().items()
            if token.special or token.content.startswith(("<", "["))
        }

    def chat_frame(self, system: str, user: str) -> str:
        """The conversation up to where the model's answer starts."""
        if system:
            try:
                return self._render({"system": system, "user": user})
            except TemplateError:  # some models have no system role
                user = f"{system}\n\n{user}"
        try:
            return self._render({"user": user})
        except TemplateError as error:
            raise ConfigError(f"The model's chat template failed: {error}") from error

    def _render(self, turns: dict[str, str]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns.items()]
        text: str = self._chat.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return text

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        encodings = self._encoder.encode_batch_fast(list(texts), add_special_tokens=False)
        return [tuple(encoding.ids) for encoding in encodings]

    def encode_after(self, head: str, tails: Sequence[str]) -> Prompts:
        """The tokens of each `head + tail`, without tokenizing the whole head for each.

        Tokens can merge across the join, so each tail is tokenized with the end of the head. That
        stands in for the whole head only if both readings fall into step before the prompts part.
        """
        (whole,) = self.encode([head + tails[0]])
        for overlap in (head[-OVERLAP_CHARS:], head):
            ends = self.encode([overlap + tail for tail in tails])
            shared = min(_shared_length(ends), min(map(len, ends)) - 1)
            in_step = _shared_length([whole[::-1], ends[0][::-1]])
            unshared = len(ends[0]) - shared
            if in_step > unshared + 1:
                break
        return Prompts(whole[:-unshared], [end[shared:] for end in ends])

    def single_token_answers(self, frame: str, answers: Iterable[str]) -> dict[str, int]:
        """Those that add exactly one token of their own to the end of the frame."""
        answers = list(answers)
        before, *afters = self.encode([frame, *(frame + answer for answer in answers)])
        found: dict[int, str] = {}
        for answer, after in zip(answers, afters, strict=True):
            if after[:-1] == before and after[-1] not in self._control:
                found.setdefault(after[-1], answer)
        return {answer: token_id for token_id, answer in found.items()}

    def completes_control_token(self, text: str) -> bool:
        """Whether something written just before this text could make a control token with it."""
        endings = (token[cut:] for token in self._control.values() for cut in range(1, len(token)))
        return text.startswith(tuple(endings))

    def defuse(self, lines: Sequence[str]) -> list[str]:
        """Breaks up with a space whatever the tokenizer would read as a control token."""
        return [
            line if self._control.keys().isdisjoint(tokens) else self._defuse(line)
            for line, tokens in zip(lines, self.encode(lines), strict=True)
        ]

    def _defuse(self, line: str) -> str:
        while spans := self._control_spans(self._encoder.encode(line, add_special_tokens=False)):
            for start, end in reversed(spans):
                middle = (start + end) // 2
                if len(line[start:end].strip()) > 2:
                    line = f"{line[:middle]} {line[middle:]}"
                else:  # too short to break, like a character that the tokenizer does not know
                    line = line[:start] + line[max(end, start + 1) :]
        return line

    def _control_spans(self, encoding: Encoding) -> list[tuple[int, int]]:
        pairs = zip(encoding.ids, encoding.offsets, strict=True)
        return sorted({span for token_id, span in pairs if token_id in self._control})


def _shared_length(sequences: Sequence[Tokens]) -> int:
    columns = enumerate(zip(min(sequences), max(sequences), strict=False))
    return next((at for at, (low, high) in columns if low != high), min(map(len, sequences)))
