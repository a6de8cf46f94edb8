"""What can be checked of the images without building them."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.tools import ROOT, output

DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMPORT_WHAT_SERVES = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # importing these now fails
import nextrank.cli.startup, nextrank.selftest.compiling, nextrank.text.encoder
for name in ("api", "engine", "http", "live"):
    package = importlib.import_module(f"nextrank.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        print(importlib.import_module(module.name).__name__)
"""


def with_dependencies(requirements):
    """Return the names of these requirements, and of everything that installing them brings."""
    names, waiting = set(), list(map(Requirement, requirements))
    while waiting:
        wanted = waiting.pop()
        if (name := canonicalize_name(wanted.name)) not in names:
            names.add(name)
            extras = [{"extra": extra} for extra in ("", *wanted.extras)]
            for each in map(Requirement, requires(name) or []):
                if not each.marker or any(map(each.marker.evaluate, extras)):
                    waiting.append(each)
    return names


def test_the_slim_image_has_every_package_that_serving_imports():
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["serve"]
    slim = with_dependencies(group) | {"nextrank"}
    absent = [
        module
        for module, packages in packages_distributions().items()
        if slim.isdisjoint(map(canonicalize_name, packages))
    ]
    assert {"torch", "polars"} < set(absent)
    imported = output(sys.executable, "-c", IMPORT_WHAT_SERVES, *absent).split()
    assert {"nextrank.live.stores.redis", "nextrank.live.stores.sqlite"} < set(imported)


def test_the_dockerfile_uses_no_flag_that_needs_buildkit():
    steps = re.findall(r"^(?:RUN|COPY)((?: --\S+)*)", DOCKERFILE, re.MULTILINE)
    assert set(re.findall(r" --(\w+)", "".join(steps))) <= {"from", "chown"}


def test_the_build_context_holds_exactly_what_is_copied():
    steps = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    copied = set(" ".join(steps).split())
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert copied == set(allowed)
    assert all((ROOT / path).exists() for path in copied)
