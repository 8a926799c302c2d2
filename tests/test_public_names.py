import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import tutorlens

ROOT = Path(tutorlens.__file__).parent
PACKAGES = [
    ".".join(path.parent.relative_to(ROOT.parent).parts)
    for path in ROOT.rglob("__init__.py")
    if "TYPE_CHECKING:" in path.read_text("utf-8") and "lazy_exports" in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", PACKAGES)
def test_an_editor_and_dir_see_the_names_that_load(name):
    package = importlib.import_module(name)
    source = ast.parse(Path(package.__file__).read_text("utf-8"))
    [declared] = [node.body for node in source.body if isinstance(node, ast.If)]
    seen = {}
    exec(ast.unparse(declared), {}, seen)
    public = [one for one in dir(package) if not one.startswith("_")]
    assert seen == {one: getattr(package, one) for one in public}
    assert sorted(package.__all__) == public


def test_listing_names_and_commands_loads_no_heavy_library():
    program = "import sys, tutorlens.cli; print(*dir(tutorlens), *sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "audit" in words
    assert not words & {"numpy", "polars", "scipy", "numba", "pydantic"}
