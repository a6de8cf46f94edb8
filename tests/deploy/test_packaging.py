"""What the package declares, against what its code imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.tools import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEPENDENCIES = PYPROJECT["project"]["dependencies"]


def imported_modules():
    for package in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module


def test_everything_imported_is_declared():
    declared = {canonicalize_name(Requirement(each).name) for each in DEPENDENCIES}
    provided = {
        module
        for module, packages in packages_distributions().items()
        if declared.intersection(map(canonicalize_name, packages))
    }
    imported = {module.partition(".")[0] for module in imported_modules()}
    assert imported - provided - sys.stdlib_module_names == {"nextrank", "nextrank_bench"}


def test_the_slim_image_takes_the_same_versions_as_the_package():
    assert set(PYPROJECT["dependency-groups"]["serve"]) < set(DEPENDENCIES)
