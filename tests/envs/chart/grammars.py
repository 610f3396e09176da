"""Grammars and helpers that several test folders share."""

import nltk
from hypothesis import strategies as st

from rllib_parse import Grammar
from rllib_parse.envs.chart.environment import ChartEnv

HE_SIGHED = """
S -> NP-SBJ VP
NP-SBJ -> PRP
VP -> VBD | VBD NP-SBJ
PRP -> 'He'
VBD -> 'sighed'
"""
CATEGORIES, WORDS = ["S", "A", "B"], ["a", "b", "A"]  # One word is spelt like a category.


@st.composite
def grammar_texts(draw, max_rules=7):
    """Random rules, with words anywhere, over a base that makes parses and unary cycles common."""
    symbols = st.sampled_from(CATEGORIES * 3 + [f"'{word}'" for word in WORDS])
    rules = st.tuples(st.sampled_from(CATEGORIES), st.lists(symbols, min_size=1, max_size=3).map(" ".join))
    cycle = [("A", "B"), ("B", "A")] if draw(st.booleans()) else []
    base = [("S", "A B"), ("A", "'a'"), ("B", "'b'"), ("B", "'A'"), *cycle]
    return "\n".join(
        f"{lhs} -> {rhs}" for lhs, rhs in dict.fromkeys(base + draw(st.lists(rules, max_size=max_rules)))
    )


def sentences(longest=4):
    return st.lists(st.sampled_from(WORDS), min_size=1, max_size=longest)


def started(text, sentence, **keywords):
    env = ChartEnv(grammar=Grammar.from_text(text), **{"capacity": 512, **keywords})
    observation, _ = env.reset(options={"sentence": sentence})
    return env, observation


def take(env, *descriptions):
    """Takes the actions that add these edges, or scans, and returns the last step's result."""
    for description in descriptions:
        [slot] = [
            s for s, action in env.licensed_actions().items() if str(action.edge or "scan") == description
        ]
        result = env.step(slot)
    return result


def nltk_chart(text, sentence):
    return nltk.BottomUpLeftCornerChartParser(nltk.CFG.fromstring(text)).chart_parse(sentence)


def plain(edge):
    """One of NLTK's edges, as the fields of ours."""
    return edge.start(), edge.end(), str(edge.lhs()), tuple(map(str, edge.rhs())), edge.dot()
