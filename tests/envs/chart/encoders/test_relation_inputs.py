"""The inputs that are learned from the rules, and the preset `raw`."""

import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse import Grammar, InputError
from rllib_parse.envs.chart.features import lattice_layout
from rllib_parse.envs.chart.features.batch_grammars import grammars_of
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.building import build_model, model_options
from rllib_parse.nn.policy import Actor
from tests.paths import ROOT

RULES = ["S -> A B", "S -> S 'and' B", "A -> B", "A -> 'a'", "B -> 'b'", "B -> A B B", "B -> 'a'"]


def new_model(task, **options):
    torch.manual_seed(0)
    settings = {"encoder": "gru", "inputs": "relations", "hidden_size": 16} | options
    return build_model(task, model_options(task.family, settings)).eval()


def after_reading(rules, sentence, steps=0):
    grammar = Grammar.from_text("\n".join(rules))
    env = rllib_parse.make_packed("rllib_parse/Chart-v0", grammar=grammar, sentences=[sentence], end="marked")
    env.reset(0, 0)
    for _ in sentence.split():
        env.step_one(0, 0)
    for _ in range(steps):
        env.step_one(0, min(range(len(env.actions(0))), key=lambda choice: str(env.actions(0)[choice])))
    return env


def test_acting_gives_the_scores_that_learning_sees():
    """So no state is scored from words that it has not read, or from a table of an earlier episode."""
    env = rllib_parse.make_packed("rllib_parse/Grammars-v0", tier="easy")
    model, slots, rng = new_model(env.task), np.arange(3), np.random.default_rng(0)
    actor = Actor(model, env, len(slots))
    for first_example in (0, 3):
        for slot in slots:
            env.reset(slot, env.examples[(first_example + slot) << 24])
        actor.memory.forget()
        acted = [[] for _ in slots]
        for step in range(22):
            scores, observations = actor.scores(slots)
            for slot, slot_scores in enumerate(np.split(scores, observations.candidates.offsets[1:-1])):
                acted[slot].append(slot_scores)
            if step < 21:
                env.step(slots, rng.integers(observations.candidates.sizes) * (step % 5 == 4))
        assert observations.states["end_seen"].all()
        replayed, _ = model.infer(env.replay([env.trajectory(slot) for slot in slots]))
        np.testing.assert_allclose(
            np.concatenate([np.concatenate(scores) for scores in acted]), replayed, atol=1e-5
        )


def test_scores_follow_the_rules_and_the_words_but_not_their_numbers():
    def scores_by_action(rules, sentence):
        env = after_reading(rules, sentence, steps=4)
        scores, _ = new_model(env.task).infer(env.observe(np.arange(1)))
        return dict(zip(map(str, env.actions(0)), scores.tolist(), strict=True))

    scores = scores_by_action(RULES, "a b and b")
    assert scores_by_action([RULES[1], *RULES[:1:-1], RULES[0]], "a b and b") == pytest.approx(
        scores, abs=1e-5
    )
    changed = scores_by_action([*RULES, "A -> 'z' B B"], "a b and b")
    assert changed.keys() == scores.keys() and changed != pytest.approx(scores, abs=1e-5)


def test_the_stated_relations_weigh_a_categorys_rules_equally():
    env = after_reading(RULES, "a b")
    observations = env.observe(np.arange(1))
    lattices = lattice_layout.build_lattices(
        host_views(observations), grammars_of(observations, env.grammar), np.arange(1)
    )
    s, a, b = map(env.grammar.categories.index, "SAB")
    stated, tags = lattices.stated[:, 0], lattices.tags[:, 0]
    assert stated[lattice_layout.FIRST_CHILD, [s, s, a, b], [a, s, b, a]] == pytest.approx(
        [0.5, 0.5, 0.5, 1 / 3]
    )
    assert stated[lattice_layout.LAST_CHILD, s, b] == 1 and stated[lattice_layout.ONLY_CHILD].sum() == 0.5
    assert tags[:, [s, a, b]] == pytest.approx(
        np.array([[1, 0, 0], [0, 0, 1 / 3], [0, 0.5, 1 / 3], [0, 0, 0]])
    )


def test_a_users_chart_encoder_plays_generated_grammars_and_then_a_users_grammar(tmp_path):
    small = {"hidden_size": 8, "steps": 256, "validations": 0, "test": False}
    results = rllib_parse.train(
        tier="easy", encoder="my_lab:SumEncoder", algo="a2c", out=tmp_path / "run", **small
    )
    assert results["division"] == "raw"
    [parse] = rllib_parse.parse("the horse fell", run=tmp_path / "run", grammar=ROOT / "examples/horse.cfg")
    assert "horse" in str(parse["tree"])


def test_other_inputs_and_a_large_grammar_are_refused():
    with pytest.raises(InputError, match="need --inputs relations"):
        new_model(rllib_parse.load_task(tier="easy"), inputs="cues")
    env = after_reading(["S -> 'a'", *(f"C{number} -> 'a'" for number in range(100))], "a")
    with pytest.raises(InputError, match="100 categories at most"):
        new_model(env.task)
