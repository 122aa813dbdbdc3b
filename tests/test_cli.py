import subprocess
import sys

import pytest
from matplotlib.image import imread

import jbandit as jb
from jbandit.cli import main

SMALL = ["compare", "--horizon", "50", "--runs", "4", "--policies", "ucb1"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_is_the_library(tmp_path, capsys):
    main([*SMALL, "thompson", "--means", "-1e-1", "1", "--stds", "2", "--seed", "7"])
    policies = {"UCB1": jb.policies.UCB1(), "Thompson": jb.policies.Thompson()}
    expected = jb.run(policies, jb.envs.Gaussian([-0.1, 1], 2), 50, 4, 7)
    assert jb.load("results/compare-1/results.nc").identical(expected)
    assert f"{jb.summarize(expected)['mean']['Thompson']:.4g}" in capsys.readouterr().out
    assert imread(tmp_path / "results/compare-1/regret.png").std() > 0.05


def test_a_csv(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("Offer;Sales\n$5 off $20;1,5\n01;2\n01;0\n")
    main([*SMALL, "--csv", "a.csv", "--arm", "offer", "--reward", "sales", "--decimal", ","])
    assert jb.load("results/compare-1/results.nc").arm.values.tolist() == ["$5 off $20", "01"]
    assert "$5 off $20" in capsys.readouterr().out


def test_the_gp_command_names_an_unmet_premise(tmp_path, capsys):
    main(["gp", "--points", "20", "--horizon", "50", "--runs", "4", "--true-kernel", "matern12"])
    assert capsys.readouterr().out.count("none: the model has the wrong kernel") == 5
    assert jb.load("results/gp-1/results.nc").information_gain.min() > 0
    assert imread(tmp_path / "results/gp-1/regret.png").std() > 0.05


def test_results_are_never_overwritten_unasked():
    main(SMALL)
    main([*SMALL, "--seed", "1"])
    again = [*SMALL, "--seed", "2", "--out", "results/compare-1"]
    with pytest.raises(SystemExit):
        main(again)
    assert [jb.load(f"results/compare-{i}/results.nc").seed for i in (1, 2)] == [0, 1]
    main([*again, "--overwrite"])
    assert jb.load("results/compare-1/results.nc").seed == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--horizon 0", "horizon must be"),
        ("--horizon soon", "--horizon"),
        ("--runs 2e9", "GB"),
        ("--means 0 1 --stds 1 -1", "stds[1] is -1"),
        ("--means 0 nan", "means[1] is nan"),
        ("--means 1e8 100000001", "subtract a constant"),
        ("--stds 1", "--stds needs --means"),
        ("--arm a", "--arm needs --csv"),
        ("--csv missing.csv", "missing.csv"),
        ("--policies best", "thompson"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main([*SMALL, *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.glob("results/*"))


def test_imports_are_light_and_change_no_setting():
    program = """
import sys, jbandit.cli, jbandit as jb
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
jb.simulate, jb.envs, jb.policies, jb.NormalInvChi2
assert not {"pandas", "matplotlib"} & set(sys.modules)
[getattr(jb, name) for name in jb.__all__]
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
