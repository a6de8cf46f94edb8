"""A loopback stand-in for vLLM's /v1/completions that refuses anything off its documented shape."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tests.llm import plain


class Completion(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: Literal["served-name"]
    prompt: Annotated[list[Annotated[list[int], Field(min_length=1)]], Field(min_length=1)]
    max_tokens: Literal[1]
    logprobs: Annotated[int, Field(ge=0, le=20)]
    logprob_token_ids: Annotated[list[int], Field(min_length=1, max_length=256)]
    return_tokens_as_token_ids: Literal[True]
    cache_salt: Annotated[str, Field(min_length=1)] | None = None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.calls.append({**body, "authorization": self.headers["authorization"]})
        status, answer = self.server.replies.pop(0) if self.server.replies else self.answer(body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        if status == 429:
            self.send_header("retry-after", "3")
        self.end_headers()
        self.wfile.write(content)

    def answer(self, body):
        if self.path != "/v1/completions":
            return 404, {"detail": "Not Found"}
        try:
            asked = Completion(**body)
        except ValidationError as error:
            return 400, {"error": {"message": str(error)}}
        choices = [self.choice(*pair, asked.logprob_token_ids) for pair in enumerate(asked.prompt)]
        return 200, {"object": "text_completion", "choices": choices[::-1]}

    def choice(self, index, prompt, wanted):
        logprobs = np.log(plain.label_chances(self.server.model, prompt, slice(None)))
        sampled_first = [int(logprobs.argmax()), *sorted(wanted, reverse=True)]
        top = {f"token_id:{token}": float(logprobs[token]) for token in sampled_first}
        return {"index": index, "finish_reason": "length", "logprobs": {"top_logprobs": [top]}}

    def log_message(self, *_):
        pass


class Router(Handler):
    """Offers to keep a connection and drops what comes next on it, as llama.cpp's router can."""

    protocol_version = "HTTP/1.1"

    def end_headers(self):
        if self.close_connection:
            self.send_header("connection", "close")
        super().end_headers()

    def handle(self):
        self.handle_one_request()
        if not self.close_connection:
            self.rfile.readline()


@contextmanager
def fake_engine(model, handler=Handler):
    """`calls` holds what it got. A (status, body) in `replies` goes before real answers."""
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.model, server.calls, server.replies = model, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
