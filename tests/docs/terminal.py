"""Types a page's commands into a shell, as its reader would."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from markdown_it import MarkdownIt

from tests.deploy.tools import EXAMPLES, ROOT, program

GUIDES = ROOT / "docs" / "guides"
PATIENCE_S = 1200  # a first training may have to compile


def code_blocks(page):
    """Return the language and the text of each of the page's code blocks."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


def has_fields(real, shown):
    """Say whether a real answer has every field of the trimmed one that a page shows."""
    if isinstance(shown, dict):
        return all(name in real and has_fields(real[name], part) for name, part in shown.items())
    if isinstance(shown, list):
        is_each_found = all(any(has_fields(one, part) for one in real) for part in shown)
        return is_each_found and bool(real) == bool(shown)
    return True


class Terminal:
    """A shell that runs commands as written, but for the port and what the reader must paste."""

    def __init__(self, shell, folder, port):
        self.shell, self.folder, self.port = shell, folder, port
        self.answers = []

    def follow(self, guide):
        """Run a guide's commands, check the answers that it shows, and return all the answers."""
        start = len(self.answers)
        for language, text in code_blocks(GUIDES / guide):
            if language == "sh":
                self.run(text)
            elif language == "json":
                assert has_fields(self.answers[-1], json.loads(text)), (text, self.answers[-1])
        return self.answers[start:]

    def run(self, commands):
        """Run a code block, and keep the JSON answers of its `curl` requests."""
        commands = re.sub(r"\b800[01]\b", str(self.port), commands)
        commands = re.sub(r"PASTE_(\w+)", lambda name: self.answers[-1][name[1].lower()], commands)
        out, errors = self.folder / "stdout", self.folder / "stderr"
        self.shell.stdin.write(f"{{\n{commands}\n}} </dev/null >'{out}' 2>'{errors}'; echo $?\n")
        self.shell.stdin.flush()
        assert select.select([self.shell.stdout], [], [], PATIENCE_S)[0], f"{commands} hangs"
        assert self.shell.stdout.readline() == "0\n", commands + errors.read_text()[-3000:]
        if "curl " in commands:
            self.answers += _objects(out.read_text())


def _objects(text):
    while text := text.lstrip():
        answer, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        yield answer


@contextmanager
def open_terminal(folder, port):
    """Yield a Terminal in `folder`, which gets the examples and a virtual environment."""
    program("curl")
    (folder / "examples").symlink_to(EXAMPLES)
    (folder / ".venv").symlink_to(Path(sys.executable).parents[1])
    environment = os.environ | {"no_proxy": "localhost"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["bash", "-e"], cwd=folder, env=environment, process_group=0, **pipes
    ) as shell:
        try:
            yield Terminal(shell, folder, port)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
