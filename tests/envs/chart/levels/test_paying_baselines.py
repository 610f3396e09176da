"""The parsers that pay for their steps, the figure of merit, and the measures of how an agent reads."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rllib_parse import Grammar
from rllib_parse.core.play import play
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.features.odds import grammar_odds
from rllib_parse.envs.chart.features.span_fit import candidate_merits, span_fit_tables
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.packed import PackedChartEnv
from tests.envs.chart.grammars import HE_SIGHED, grammar_texts, sentences

PAYING = {"best-first": baselines.best_first} | {
    name: partial(baselines.textbook, kind=kind) for name, kind in baselines.FILTERS.items()
}
RULES = st.fixed_dictionaries(
    {"reading": st.sampled_from(["free", "self-paced"]), "end": st.sampled_from(["hidden", "marked"])}
)


def choices_of(maker, grammar, words, **rules):
    """The actions taken, each with the number of words that had been read."""
    env = PackedChartEnv(grammar=grammar, sentences=[words], **rules)
    play(env, maker)
    choices, taken = env.trajectory(0).choices.tolist(), []
    env.reset(0, 0)
    for choice in choices:
        taken.append((len(stepping.view(env.pool, 0)[0]), env.actions(0)[choice]))
        env.step_one(0, choice)
    return taken


@given(grammar_texts(), sentences(), RULES)
def test_each_finds_a_parse_if_there_is_one(text, words, rules):
    env = PackedChartEnv(grammar=Grammar.from_text(text), sentences=[words], **rules)
    has_parse = env.prepared(0).optimal_steps is not None
    for maker in PAYING.values():
        [episode] = play(env, maker)
        assert episode["unfinished"] != has_parse and not episode["masked_actions"]
        assert 0 < episode["efficiency"] <= 1 if has_parse else "efficiency" not in episode


@given(grammar_texts(), sentences(3), st.sampled_from(["a", "b"]), st.sampled_from([*PAYING]), RULES)
def test_none_acts_on_an_unread_word(text, words, last, name, rules):
    grammar = Grammar.from_text(text)
    first, other = (
        choices_of(PAYING[name], grammar, [*words, *rest], **rules) for rest in ([last], ["A", "b"])
    )
    shared = [[action for read, action in choices if read <= len(words)] for choices in (first, other)]
    assert shared[0] == shared[1]


@given(grammar_texts(), sentences(5), RULES, st.randoms(use_true_random=False))
def test_merit_keeps_a_shortest_way_open_and_does_not_depend_on_earlier_charts(text, words, rules, rng):
    grammar = Grammar.from_text(text)
    env = PackedChartEnv(grammar=grammar, sentences=[words], **rules)
    assume(env.prepared(0).optimal_steps)
    env.reset(0, 0)
    odds, kept, status = grammar_odds(grammar.tables), {}, 0
    while not status:
        read, edges, candidates, end_seen = stepping.view(env.pool, 0)
        fresh, spare = (span_fit_tables(odds, read.copy(), end_seen) for _ in range(2))
        merits, again = (
            candidate_merits(fit_tables, edges, candidates)
            for fit_tables in (fresh, kept.setdefault((len(read), end_seen), spare))
        )
        np.testing.assert_equal(merits, again)
        assert len(read) < len(words) or merits[env.shortest_finish(0)[1]].any()
        _, status = env.step_one(0, rng.randrange(len(candidates)))


def test_each_filter_saves_steps_on_generated_grammars():
    env = PackedChartEnv(tier="easy", end="marked", split="validation")
    means = [np.mean([episode["efficiency"] for episode in play(env, maker)]) for maker in PAYING.values()]
    assert means == sorted(means, reverse=True) and means[0] > 0.9 and means[-1] < 0.4


def test_efficiency_and_lag_by_hand():
    env = PackedChartEnv(grammar=Grammar.from_text(HE_SIGHED), sentences=["He sighed"])
    [planned] = play(env, baselines.planner)
    # Three edges end at "He" and three at "sighed". Its failed scan is a ninth step.
    assert [planned[name] for name in ("efficiency", "lag", "after_last_word")] == [8 / 9, 0.5, 1]
    [probed] = play(env.variant(reading="self-paced"), baselines.oracle)
    assert [probed[name] for name in ("efficiency", "lag", "after_last_word")] == [1, 0, 0.5]
    [cut] = play(env.variant(step_limit=7), baselines.oracle)
    assert cut["efficiency"] == 0 and cut["regret"] > planned["regret"] == pytest.approx(2)


@pytest.mark.parametrize("tier", ["easy", "long"])
def test_the_oracle_that_follows_an_episode_agrees_with_one_that_starts_afresh(tier):
    env, rng = PackedChartEnv(tier=tier, end="marked", split="validation"), np.random.default_rng(0)
    for example in env.examples[:25]:
        env.reset(0, example)
        status = 0
        while not status:
            (steps, choices), forest = env.shortest_finish(0), env.playing(0).forest
            np.testing.assert_equal((steps, choices), env.shortest_finish(0, forest))
            costs = env.reference_costs(np.arange(1))
            # Edges that some parse uses, but no shortest one, are what lead away from a route.
            astray = np.flatnonzero(costs == 0.25)
            _, status = env.step_one(0, rng.choice(astray if len(astray) and rng.random() < 0.4 else choices))
