import re
import runpy
from pathlib import Path

import onlinesvc

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(example, address, pool):
    runpy.run_path(str(EXAMPLES / example))["main"](address)
    with onlinesvc.connect(address) as svc:
        return svc.pool(pool).stats()


def test_the_headline_test_finds_the_best_headline(address):
    assert run("headline_test.py", address, "example-headline").weights["number"] > 0.6


def test_the_router_beats_the_rule_that_it_followed_and_either_model(address, capfd):
    assert run("routing.py", address, "example-router").resolved == 8000
    printed = capfd.readouterr().out
    followed, _, own = map(float, re.findall(r"reward ([\d.]+), with", printed))
    assert own > max(followed, 0.62) + 0.07  # the costly model alone earns 0.62
    assert "doubly robust" in printed


def test_the_blend_of_drifting_models_beats_each_of_them(address):
    stats = run("drifting_models.py", address, "example-phishing")
    assert stats.loss < min(expert.loss for expert in stats.experts.values())


def test_the_weights_of_face_detectors_move_to_the_frontal_ones(address):
    stats = run("face_detectors.py", address, "example-faces")
    assert stats.weights["profileface"] < 0.1
    assert stats.accuracy > 0.8
