"""A reading, step by step, as the viewer's page takes it.

An episode has the `words`, which are tokens, the partial trees as `edges`, and the `states` before and after
each step. A state's `analysis`, and any `abandoned` one, list edges. In a tree, a number stands for an edge.
"""

from typing import Any

from rllib_parse.corpora.stimuli import Vocabulary

State = dict[str, Any]


def mark_repair(own: list[State], abandoned: list[int], reread_from: int) -> None:
    """`own` are the states at the token that made it."""
    for state in own:
        state |= {"abandoned": abandoned, "reread_from": reread_from}


def dead_end(
    vocabulary: Vocabulary, token: str, last: State, analysis: list[int], edges: list[dict]
) -> State:
    """The state after `last`, in which the token is given up."""
    waiting = [edges[number] for number in analysis if edges[number]["wants"]]
    wanted = f"{waiting[-1]['wants'][0]}, to go on with {waiting[-1]['tree'][0]}" if waiting else "a sentence"
    is_lacking = token not in vocabulary.word_numbers and not vocabulary.is_open
    cause = f"The grammar lacks {token!r}" if is_lacking else f"A dead end at {token!r}"
    return last | {
        **{"action": "give up", "is_effort": False, "candidates": [], "analysis": analysis},
        **{
            "newest": analysis[-1] if analysis else None,
            "dead_end": f"{cause}. The reader waited for {wanted}.",
        },
    }
