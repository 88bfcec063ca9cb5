"""The benchmarks are too slow for CI. This checks the names of ours that they import, and the arithmetic of one."""

import ast
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

SCRIPTS = sorted(Path(__file__).parents[1].glob("benchmarks/*.py"))


def imported_from_shardline(script):
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("shardline"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", sorted({name for script in SCRIPTS for name in imported_from_shardline(script)}))
def test_what_a_benchmark_imports_exists(name):
    assert resolve_name(name) is not None


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS[0].parent)
    return import_module


def test_the_error_of_many_classes_is_one_less_their_macro_auc(benchmark_module):
    random = np.random.default_rng(0)
    labels = random.choice(3, 200, p=[0.7, 0.2, 0.1])
    probabilities = random.dirichlet([1, 1, 1], 200)
    result = benchmark_module("models_results").scored(labels, probabilities, 1.0, 1.0)
    assert result.error == pytest.approx(1 - roc_auc_score(labels, probabilities, multi_class="ovr"))


def test_a_result_is_reused_only_under_its_seed_and_any_budget(benchmark_module, tmp_path):
    results = benchmark_module("models_results")
    result = results.Result("RMSE", 2.0, None, 1.0, 1.0)
    for contender in ("ensemble", "gbdt"):
        results.SavedResults(tmp_path, seed=0, budget=120).write("houses", contender, result)

    assert results.SavedResults(tmp_path, seed=0, budget=120).read("houses", "ensemble") == result
    assert results.SavedResults(tmp_path, seed=0, budget=15).read("houses", "ensemble") is None
    assert results.SavedResults(tmp_path, seed=0, budget=15).read("houses", "gbdt") == result
    assert results.SavedResults(tmp_path, seed=1, budget=120).read("houses", "gbdt") is None


def test_ratios_are_to_the_best_of_all_four_peers_and_a_partial_group_has_no_mean(benchmark_module):
    result_type = benchmark_module("models_results").Result
    tables = benchmark_module("models_tables")

    def comparison(name, group, peer_errors, error):
        errors = dict(zip(tables.BAR_PEERS, peer_errors, strict=False)) | {"gbdt": error}
        results = {contender: result_type("RMSE", value, None, 1.0, 1.0) for contender, value in errors.items()}
        return tables.Comparison(name, group, results)

    comparisons = [
        comparison("a", "tuning", [5, 4, 2, 3], 1),
        comparison("b", "tuning", [5, 4, 2, 1], 2),
        comparison("c", "held out", [5, 4, 2], 1),
    ]
    lines = tables.ratio_table(comparisons, ["gbdt"]).splitlines()
    assert "| a | tuning | RMSE | 2.000 | 0.500 |" in lines
    assert "| c | held out |  | not measured |  |" in lines
    assert "| **geometric mean** | tuning (2) |  |  | **1.000** |" in lines
    assert "| **worst** | tuning (2) |  |  | **2.000** |" in lines
    assert "| **geometric mean** | all (3) |  |  |  |" in lines
