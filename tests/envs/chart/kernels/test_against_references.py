"""The chart against NLTK's parser, and the oracle against brute force."""

import copy
import math
from collections import Counter

import nltk
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rllib_parse import Grammar, InputError
from rllib_parse.envs.chart.kernels.forest import Forest
from tests.envs.chart.grammars import grammar_texts, nltk_chart, plain, sentences, started


def finishing_edges(chart):
    return list(chart.select(start=0, end=chart.num_leaves(), lhs=nltk.Nonterminal("S"), is_complete=True))


def useful_edges(chart):
    """NLTK keeps no pointer to the edge that was extended, so that is found from the children."""
    useful, pending = set(), finishing_edges(chart)
    while pending:
        edge = pending.pop()
        if edge not in useful:
            useful.add(edge)
            for children in chart.child_pointer_lists(edge):
                pending += children[-1:]
                if len(children) > 1:
                    span = (edge.start(), children[-1].start())
                    pending.append(nltk.parse.chart.TreeEdge(span, edge.lhs(), edge.rhs(), edge.dot() - 1))
    return useful


def licensed_by_definition(chart, rules):
    """The table in docs/chart.md, word for word, on (start, end, lhs, rhs, dot) with quoted words."""
    complete = [edge for edge in chart if edge[4] == len(edge[3])]
    derivable = {
        (i, j, lhs, rhs, 1) for i, j, symbol, *_ in complete for lhs, rhs in rules if rhs[0] == symbol
    }
    for i, j, lhs, rhs, dot in chart:
        derivable |= {
            (i, k, lhs, rhs, dot + 1)
            for at, k, symbol, *_ in complete
            if at == j and rhs[dot : dot + 1] == (symbol,)
        }
    return derivable - set(chart)


@given(grammar_texts(), sentences(), st.randoms(use_true_random=False))
def test_the_closure_is_nltks_chart(text, sentence, rng):
    # Under a start symbol that nothing finishes, play goes on until nothing is licensed.
    env, _ = started("Z -> 'z'\n" + text, sentence)
    added, done = [], False
    while not done:
        slot, action = rng.choice(list(env.licensed_actions().items()))
        added += [tuple(action.edge)] if action.edge else []
        _, reward, done, _, info = env.step(slot)
    assert Counter(added) == Counter(plain(edge) for edge in nltk_chart(text, sentence).edges() if edge.rhs())
    assert reward == -2 and "nothing is licensed" in info["reason"]


@given(grammar_texts(), sentences(), st.randoms(use_true_random=False))
def test_every_state_offers_exactly_what_is_licensed(text, sentence, rng):
    text, sentence = text.replace("'A'", "'c'"), [word.replace("A", "c") for word in sentence]
    rules = [
        (str(rule.lhs()), tuple(map(str, rule.rhs()))) for rule in nltk.CFG.fromstring(text).productions()
    ]
    env, _ = started(text, sentence)
    chart, read, done = [], 0, False
    while not done:
        actions = env.licensed_actions()
        offered = [tuple(action.edge) for action in actions.values() if action.edge]
        assert Counter(offered) == Counter(licensed_by_definition(chart, rules))
        slot, action = rng.choice(list(actions.items()))
        if action.edge:
            chart.append(tuple(action.edge))
        elif read < len(sentence):
            chart.append((read, read + 1, sentence[read], (), 0))
            read += 1
        done = env.step(slot)[2]


@given(grammar_texts(), sentences(), st.randoms(use_true_random=False))
def test_the_forest_and_the_rewards_follow_nltks_chart(text, sentence, rng):
    text, sentence = text.replace("'A'", "'c'"), [word.replace("A", "c") for word in sentence]
    chart, grammar = nltk_chart(text, sentence), Grammar.from_text(text)
    useful = {plain(edge) for edge in useful_edges(chart)}
    forest = Forest(grammar, grammar.encode(sentence))
    assert (forest.edge_count, forest.useful_count) == (chart.num_edges(), len(useful))
    env, _ = started(text, sentence)
    while True:
        slot, action = rng.choice(list(env.licensed_actions().items()))
        _, reward, done, _, info = env.step(slot)
        if done:
            break
        if action.edge:
            assert reward == (-0.25 if tuple(action.edge) in useful else -0.75)
    assert ("parse" in info) == bool(useful)
    if useful:
        tree = nltk.Tree.fromstring(info["parse"])
        assert (tree.label(), tree.leaves()) == ("S", sentence)
        assert set(tree.productions()) <= set(nltk.CFG.fromstring(text).productions())


@given(grammar_texts(), sentences())
def test_parses_are_counted(text, sentence):
    chart, grammar = nltk_chart(text, sentence), Grammar.from_text(text)
    unary = {
        edge: [c[0] for c in chart.child_pointer_lists(edge) if len(c) == 1] for edge in useful_edges(chart)
    }
    for _ in range(len(unary)):  # Peeling off the edges with nothing left under them leaves the cycles.
        unary = {edge: below for edge, below in unary.items() if any(child in unary for child in below)}
    expected = math.inf if unary else len(list(chart.parses(nltk.Nonterminal("S"))))
    assert Forest(grammar, grammar.encode(sentence)).count_parses() == expected


def test_a_count_past_64_bits_is_exact():
    grammar = Grammar.from_text("S -> S S | 'a'")
    assert Forest(grammar, grammar.encode(["a"] * 51)).count_parses() == math.comb(100, 50) // 51


def test_a_forest_past_the_limit_is_refused():
    grammar = Grammar.from_text("S -> S S | 'a'")
    with pytest.raises(InputError, match=r"limit of 5,000,000 links \(--max-forest\)"):
        Forest(grammar, grammar.encode(["a"] * 400))


def brute_force_steps(chart, sentence, rules):
    """Breadth-first search over whole charts. Scans never hurt, so they all come first."""
    leaves = {(i, i + 1, word, (), 0) for i, word in enumerate(sentence)}
    level, steps = {frozenset(chart | leaves)}, len(leaves - chart)
    while not any(e[:3] == (0, len(sentence), "S") and e[4] == len(e[3]) for state in level for e in state):
        level = {state | {edge} for state in level for edge in licensed_by_definition(state, rules)}
        steps += 1
        assume(len(level) < 3000)
    return steps


@given(
    grammar_texts(max_rules=3),
    st.sampled_from(["a b", "b a", "a", "a a b", "a b b"]),
    st.randoms(use_true_random=False),
)
def test_the_oracle_equals_brute_force(text, sentence, rng):
    text, words = text.replace("'A'", "'c'"), sentence.split()
    rules = [
        (str(rule.lhs()), tuple(map(str, rule.rhs()))) for rule in nltk.CFG.fromstring(text).productions()
    ]
    env, _ = started(text, words)
    if not finishing_edges(nltk_chart(text, words)):
        assert (env.steps_to_go(), env.oracle_actions()) == (math.inf, [])
        return
    chart, done = set(), False
    while not done:
        actions, steps = env.licensed_actions(), env.steps_to_go()
        assert steps == brute_force_steps(chart, words, rules)
        after, rewards = {}, {}
        for slot in actions:
            twin = copy.deepcopy(env)
            rewards[slot] = twin.step(slot)[1]
            after[slot] = twin.steps_to_go()
        assert env.oracle_actions() == [slot for slot in actions if after[slot] == steps - 1]
        losses = [0 if after[slot] < steps else -rewards[slot] for slot in actions]
        assert env.packed.reference_costs(np.arange(1)).tolist() == losses
        slot, action = rng.choice(list(actions.items()))
        read = sum(not edge[3] for edge in chart)
        if action.edge or read < len(words):
            chart.add(tuple(action.edge or (read, read + 1, words[read], (), 0)))
        done = env.step(slot)[2]
