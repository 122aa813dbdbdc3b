import os
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SMALL = {
    "posterior_narrowing": "",
    "honda_takemura": "--runs 16 --horizon 100",
    "published": "--runs 8",
    "health_insurance": "--runs 2 --horizon 100",
    "srinivas": "--runs 2 --horizon 20 --points 10",
    "gamma_growth": "--horizon 10 --points 10",
    "smoothness": "--runs 2 --horizon 50 --points 8",
    "needle": "--runs 2 --horizon 10 --points 101",
    "tune_prior": "--runs 16 --horizon 10 --steps 3 --grid 3",
    "learn_prior": "--runs 8 --horizon 20 --tasks 10",
    "sensor_placement": "--sensors 3 --steps 3",
    "regret_map": "--runs 4 --horizon 20 --grid 3",
    "wrong_models": "--runs 4 --horizon 100",
    "contextual": "--runs 2 --horizon 20",
    "acquisitions": "--runs 2 --horizon 7 --functions 1",
    "measured_table": "table.csv --target y --runs 2 --horizon 5",
    "proof_chain": "--runs 2 --horizon 10 --points 10",
}
EXPERIMENTS = sorted({path.stem for path in ROOT.glob("experiments/*.py")} - {"common"})
PAGES = [
    path
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_draws_its_figure(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("x,y\n0,1\n2,5\n2,4\n3,2\n")
    monkeypatch.syspath_prepend(ROOT / "experiments")
    monkeypatch.setattr(sys, "argv", [name, "--out", str(tmp_path), *SMALL[name].split()])
    runpy.run_path(os.fspath(ROOT / "experiments" / f"{name}.py"), run_name="__main__")
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)), namespace)
    assert "jb" in namespace
