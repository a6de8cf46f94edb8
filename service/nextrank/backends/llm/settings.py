"""The settings that `pointwise` and `listwise` have in common."""

from typing import Literal, Self

from pydantic import Field, HttpUrl, NonNegativeInt, PositiveInt, model_validator

from nextrank.backends.item_text import LanguageSettings
from nextrank.backends.limited_http import MAX_REPLY_BYTES

IN_PROCESS_ONLY = {"device", "precision", "chunk_tokens", "prefix_cache_mb"}


class LLMSettings(LanguageSettings):
    model: str = Field(min_length=1)
    tokenizer: str | None = None
    engine: Literal["vllm", "llama.cpp"] | None = None  # None: in this process
    base_url: HttpUrl | None = None
    max_reply_bytes: PositiveInt = MAX_REPLY_BYTES

    system_template: str
    user_template: str
    answer_prefix: str = ""
    max_prompt_tokens: PositiveInt | None = None

    device: str | None = None
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    chunk_tokens: PositiveInt | None = None
    prefix_cache_mb: NonNegativeInt = 512

    @model_validator(mode="after")
    def _suits_the_engine(self) -> Self:
        if self.engine is None:
            if self.base_url is not None:
                raise ValueError('`base_url` needs `engine = "vllm"` or `engine = "llama.cpp"`')
        elif self.base_url is None:
            raise ValueError(f'`engine = "{self.engine}"` needs `base_url`')
        for name in sorted(IN_PROCESS_ONLY):
            is_set = getattr(self, name) != type(self).model_fields[name].default
            if is_set and self.engine:
                raise ValueError(f"`{name}` has no effect on {self.engine}; set it on that server")
        return self
