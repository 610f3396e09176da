"""The messages encoder's questions, against a dense computation of one candidate at a time."""

import numpy as np

from rllib_parse import make_packed
from rllib_parse.envs.chart.features.boundary_inputs import AFTER, PLACES
from rllib_parse.envs.chart.features.questions import MARKS, NO_CATEGORY, PAST_WORDS_READ, UNANSWERED
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.nn.building import build_model
from rllib_parse.nn.sparse import sparse_product_arrays
from rllib_parse.utils.compiled import NONE
from tests.options import chart_options


def asked_by(candidate, grammar, words):
    """Each question's position and symbol."""
    lhs, remaining = grammar.start, ()
    if candidate[RULE] != NONE:
        lhs, rhs = grammar.rules[candidate[RULE]]
        remaining = rhs[candidate[DOT] :]
    final = remaining[-1] if remaining else NONE
    finish = candidate[END] + len(remaining)
    ahead = enumerate([*remaining, NONE, NONE, NONE][:3], candidate[END])
    return [(candidate[START], lhs), (finish, lhs), (words, lhs), (words, final), (finish, final), *ahead]


def test_a_reply_sums_the_relations_from_the_marks_at_its_boundary():
    env, rng = make_packed("rllib_parse/Height5-v0"), np.random.default_rng(0)
    env.reset(0, 0)
    for step in range(40):  # It builds edges at random, and scans at every other step until the end is seen.
        candidate_count = len(env.observe(np.arange(1)).candidates.values)
        env.step_one(0, rng.integers(candidate_count) if step % 2 else 0)
    observations = env.replay([env.trajectory(0)])
    encoder = build_model(env.task, chart_options(encoder="messages", hidden_size=8)).encoder
    size = len(encoder.grammar.categories)
    relations = rng.random((MARKS, size, size), np.float32)

    inputs = encoder.prepare(observations)
    table = relations.reshape(-1, 1)
    questions = [inputs[f"question{number}"] for number in range(8)]
    replies = [
        sparse_product_arrays(question["replies"], table, question["count"] * MARKS).reshape(-1, MARKS)
        for question in questions
    ]
    one_hot = np.eye(PLACES * size + 4, dtype=np.float32)
    marks = sparse_product_arrays(inputs["boundaries"], one_hot, inputs["boundary_count"])
    marks = marks[:, :-4].reshape(-1, PLACES, size)

    word_counts, indices_seen = observations.states["words"], set()
    for row, state in enumerate(observations.candidates.group):
        words, first = word_counts[state], (word_counts[:state] + 1).sum()
        asked = asked_by(observations.candidates.values[row], encoder.grammar, words)
        for (position, symbol), question, question_replies in zip(asked, questions, replies, strict=True):
            index = question["index"][row]
            indices_seen.add(min(index, UNANSWERED))
            if not 0 <= symbol < size:
                assert index == NO_CATEGORY
            elif position > words:
                assert index == PAST_WORDS_READ + observations.states["end_seen"][state]
            else:
                later_tags = marks[first + position + 1 : first + words + 1, AFTER].sum(0)
                expected = (np.vstack([marks[first + position], later_tags]) * relations[..., symbol]).sum(1)
                assert np.allclose(question_replies[index - UNANSWERED], expected, atol=1e-5)
    assert indices_seen == {0, 1, 2, UNANSWERED}
