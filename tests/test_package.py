"""The package's layers, and what it does without its extras or a cache."""

import ast
import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import robpen
from robpen.arrays import compiled

PACKAGE = Path(robpen.__file__).parent
LAYERS = [
    "arrays exceptions parallel",
    "kernels levels dependence rowwise densities penalties datasets",
    "columns families",
    "losses",
    "solver",
    "selection",
    "adaptation",
    "averaging",
    "inference",
    "inputs",
    "report",
    "results",
    "models",
    "storage sklearn",
    "__init__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
ARRAYS_ONLY = {
    "kernels",
    "columns",
    "families",
    "losses",
    "solver",
    "selection",
    "adaptation",
    "inference",
    "averaging",
}


def imports(tree):
    """The modules that are imported anywhere: also within a function, or for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).with_suffix("").parts[0]
        for module in imports(ast.parse(file.read_text("utf-8"))):
            top, part, *_ = f"{module}.".split(".")
            upward = top == "robpen" and part != own and LEVEL[part] >= LEVEL[own]
            if upward or (own in ARRAYS_ONLY and top in ("pandas", "patsy", "statsmodels")):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {module}")
    assert wrong == []


def test_results_and_reports_read_no_private_attribute_of_another_object():
    wrong = [
        f"{file.relative_to(PACKAGE)} reads {ast.unparse(node)}"
        for package in ("report", "results")
        for file in (PACKAGE / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
        and re.match("_[^_]", node.attr)
        and ast.unparse(node.value) != "self"
    ]
    assert wrong == []


def test_a_report_knows_nothing_of_the_selection():
    files = (PACKAGE / "report").rglob("*.py")
    modules = {name for file in files for name in imports(ast.parse(file.read_text("utf-8")))}
    assert not [name for name in modules if name.startswith("robpen.selection")]


def hide(monkeypatch, package):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)


def test_without_matplotlib_a_plot_says_how_to_install_it(monkeypatch):
    results = robpen.dpd("y ~ .", robpen.datasets.simulate(p=20, random_state=0).data).fit()
    hide(monkeypatch, "matplotlib")
    monkeypatch.delitem(sys.modules, "robpen.report.plots.canvas", raising=False)
    with pytest.raises(ImportError, match=re.escape("pip install")):
        results.plot_path()


def test_without_scikit_learn_the_adapters_say_how_to_install_it(monkeypatch):
    hide(monkeypatch, "sklearn")
    monkeypatch.delitem(sys.modules, "robpen.sklearn", raising=False)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        importlib.import_module("robpen.sklearn")


def test_a_kernel_compiles_where_it_cannot_be_cached():
    # A function with no source file has no cache folder, like one in a read-only install.
    assert compiled(eval("lambda values: values.sum()"))(np.arange(4.0)) == 6
