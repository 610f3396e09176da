import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from rllib_parse import Grammar, Task, load_task, make_packed
from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import play
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.treebank_scores import METRICS
from rllib_parse.data.treebank_transforms import collapsed, factored
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.environment import ChartEnv
from tests.envs.chart.grammars import grammar_texts, sentences, started, take

ONLY = np.arange(1)
WIDE = {"height": 3, "max_height": 30, "roots": "any", "first_child": "any", "strip_function_tags": True}
ATTACHMENTS = """
S -> NP VP
VP -> V NP | V NP PP
NP -> 'we' | 'men' | 'hats' | NP PP
PP -> P NP
V -> 'saw'
P -> 'in'
"""


def tree_of(text):
    return read_treebank(text, "test", strict=True, max_depth=50).trees[0]


def gold_env(grammar, text, **keywords):
    tree = tree_of(text)
    env = ChartEnv(task=Task(grammar, (Example(tree.words(), tree, "train", ""),)), target="gold", **keywords)
    env.reset()
    return env


def offered(env):
    return {str(env.licensed_actions()[slot].edge or "scan") for slot in env.oracle_actions()}


def is_anchored_at_the_end(env):
    """The rule, written out plainly over the actions taken."""
    from rllib_parse.envs.chart.kernels import stepping
    from rllib_parse.envs.chart.kernels.edges import Edge

    words, rows, *_ = stepping.view(env.packed.pool, 0)
    grammar = env.task.grammar
    edges = [Edge.from_row(row, grammar, env.packed.playing(0).words) for row in rows.tolist()]
    rules = [(grammar.categories[lhs], rhs) for lhs, rhs in grammar.rules]
    waiting = [
        (edge, grammar.rules[row[3]].rhs[edge.dot])
        for edge, row in zip(edges, rows, strict=True)
        if edge.dot < len(edge.rhs)
    ]
    wanted = {(0, grammar.start)}
    while True:
        more = {
            (at, rhs[0])
            for at, symbol in wanted
            for lhs, rhs in rules
            if grammar.category_numbers[lhs] == symbol
        }
        more |= {
            (edge.end, symbol)
            for edge, symbol in waiting
            if (edge.start, grammar.category_numbers[edge.lhs]) in wanted
        }
        if more <= wanted:
            return any(at == len(words) for at, _ in wanted)
        wanted |= more


@given(grammar_texts(), sentences(), st.randoms(use_true_random=False))
def test_scan_is_licensed_just_when_an_anchored_edge_reaches_the_last_word(text, sentence, rng):
    env, observation = started(text, sentence, reading="self-paced", word_budget=1000)
    while not env.packed.words_given_up(0):
        expected = is_anchored_at_the_end(env) and not observation["end_seen"][0]
        assert observation["action_mask"][0] == expected == (0 in env.licensed_actions())
        observation, _, ended, *_ = env.step(rng.choice(list(env.licensed_actions())))
        if ended:
            return


@given(grammar_texts(), sentences())
def test_pacing_leaves_the_optimal_steps_unchanged(text, sentence):
    env, _ = started(text, sentence, reading="self-paced")
    if (steps := env.steps_to_go()) < np.inf:
        *_, info = [env.step(env.oracle_actions()[0]) for _ in range(steps)][-1]
        assert (info["regret"], info["gave_up"]) == (0, 0)


def test_a_spent_budget_forces_a_scan_and_starts_afresh():
    env, _ = started(ATTACHMENTS, "in we saw men", reading="self-paced", word_budget=2, end="marked")
    observation, *_ = take(env, "scan", "[0:1] P -> in *", "[0:1] PP -> P * NP")
    assert (observation["word_count"][0], observation["action_mask"][0], env.packed.words_given_up(0)) == (
        2,
        0,
        [0],
    )
    env, _ = started(ATTACHMENTS, "in we saw men", reading="self-paced", word_budget=4, end="marked")
    take(env, "scan", "[0:1] P -> in *", "[0:1] PP -> P * NP")  # Nothing is left to try.
    take(
        env,
        "[1:2] NP -> we *",
        "[1:2] S -> NP * VP",
        "scan",
        "[2:3] V -> saw *",
        "[2:3] VP -> V * NP",
        "scan",
    )
    _, reward, ended, _, info = take(env, "[3:4] NP -> men *", "[2:4] VP -> V NP *", "[1:4] S -> NP VP *")
    assert (reward, ended, info["reason"], info["gave_up"]) == (-2, True, "gave up at word 1, 'in'", 1)
    assert "[0:1] PP -> P * NP" in env.render()


def test_only_the_gold_tree_is_useful_and_the_last_reward_is_its_f1():
    gold = "(S (NP we) (VP (V saw) (NP (NP men) (PP (P in) (NP hats)))))"
    env = gold_env(Grammar.from_text(ATTACHMENTS), gold, reading="self-paced")
    assert env.steps_to_go() == 5 + 13
    take(env, "scan", "[0:1] NP -> we *", "[0:1] S -> NP * VP", "scan", "[1:2] V -> saw *")
    assert take(env, "[1:2] VP -> V * NP PP")[1] == -0.75
    assert offered(env) == {"[1:2] VP -> V * NP"}
    assert env.packed.reference_costs(ONLY).tolist() == [0.5, 0.75, 0]
    assert take(env, "scan")[1] == -0.75  # It is early.
    take(
        env,
        "[2:3] NP -> men *",
        "[1:3] VP -> V NP * PP",
        "scan",
        "[3:4] P -> in *",
        "[3:4] PP -> P * NP",
        "scan",
    )
    assert take(env, "[4:5] NP -> hats *")[1] == -0.25
    assert offered(env) == {"[1:2] VP -> V * NP", "[2:3] NP -> NP * PP", "[3:5] PP -> P NP *"}
    _, reward, *_ = take(env, "[3:5] PP -> P NP *", "[1:5] VP -> V NP PP *", "[0:5] S -> NP VP *")
    assert reward == pytest.approx(5 * 2 * 3 / (3 + 4))


def test_a_tree_that_the_grammar_cannot_derive_is_counted_and_scored():
    env = gold_env(Grammar.from_text(ATTACHMENTS), "(S (NP we) (VP (V saw) (X (NP men))))").packed
    results = summarise(play(env, baselines.oracle), METRICS)
    assert (results["no_parse"], results["regret"], results["f1"]) == (1, None, 2 * 2 / (2 + 3))


def test_factoring_is_undone_on_output():
    tree = tree_of("(S (S (A a) (B b) (B (B b))))")
    assert str(factored(collapsed(tree))) == "(S (A a) (S rest (B b) (S rest (B b))))"
    for reading in ("free", "self-paced"):
        task = load_task("sample", factored=True, keep_punctuation=True, **WIDE)
        env = make_packed("rllib_parse/Chart-v0", task=task, target="gold", reading=reading, split="test")
        results = summarise(play(env, baselines.oracle), METRICS)
        assert (results["f1"], results["regret"], task.grammar.max_rhs) == (1, 0, 2)
        assert env.tree(0) == collapsed(task.examples[env.examples[0]].tree)


def test_the_compiled_f1_is_the_plain_one():
    env = make_packed(
        "rllib_parse/Height6-v0",
        target="gold",
        factored=True,
        reward_useful=0,
        reward_useless=0,
        end="marked",
    )
    rng = np.random.default_rng(0)
    episodes = play(env, lambda env: baselines.random(env, rng), env.examples[:30])
    assert len({episode["return"] for episode in episodes}) > 3
    for episode in episodes:
        assert episode["return"] == pytest.approx(5 * summarise([episode], METRICS)["f1"])


def test_the_vector_form_and_replay_agree_under_pacing():
    keywords = {"reading": "self-paced", "target": "gold", "word_budget": 5, "capacity": 256}
    compiled, singles = (
        gym.make_vec("rllib_parse/Height5-v0", 2, vectorization_mode=mode, **keywords)
        for mode in (None, "sync")
    )
    ours, theirs = compiled.reset(seed=1), singles.reset(seed=1)
    rng, gave_up = np.random.default_rng(0), 0
    for _ in range(200):
        assert data_equivalence(ours, theirs, exact=True)
        replayed, live = (
            compiled.packed.replay([compiled.packed.trajectory(0)]),
            compiled.packed.observe(ONLY),
        )
        assert (
            replayed.candidates.values[replayed.candidates.offsets[-2] :].tolist()
            == live.candidates.values.tolist()
        )
        gave_up += bool(compiled.packed.words_given_up(0))
        actions = np.array([rng.choice(np.flatnonzero(mask)) for mask in ours[0]["action_mask"]])
        ours, theirs = compiled.step(actions), singles.step(actions)
    assert gave_up
