"""Turns a search into an episode for the viewer, with one step for each expansion.

reading/readers/protocol.py describes the form of an episode.
"""

from scipy.special import softmax

from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.transitions import ACTION, ATTACH, CLOSE, END, PARENT, READ
from rllib_parse.envs.agenda.trees import MARK
from rllib_parse.reading.readers.protocol import State, dead_end, mark_repair
from rllib_parse.reading.readers.search.readings import SearchReading
from rllib_parse.utils.types import Json

OPEN = "…"  # Stands for the children that an open phrase may yet gain.


def search_episode(env: PackedAgendaEnv, tokens: list[str], reading: SearchReading) -> Json:
    """Returns the viewer's episode for a sentence's search. It replays the search in the slot 0 of `env`."""
    inventory = env.model.inventory
    edges, stacks = _edges_and_stacks(inventory, tokens, reading)
    candidates = _replay_candidates(env, tokens, reading)

    states: list[State] = [
        {"read": 0, "edges": 0, "action": None, "analysis": [], "candidates": candidates[0]}
    ]
    for token, work in enumerate(reading.work_by_token()):
        token_states: list[State] = [
            {
                "read": token + 1,
                "edges": state_id,
                "action": edges[state_id - 1]["text"],
                "is_effort": True,
                "analysis": stacks[state_id],
                "newest": state_id - 1,
                "candidates": candidates[state_id],
            }
            for state_id in work.expanded
        ]
        previous_stack = stacks[work.expanded.start - 1]
        if work.reread_from is not None:
            mark_repair(token_states, previous_stack, work.reread_from)
        if token in reading.given_up:
            cause = f"The search's budget ran out at {tokens[token]!r}, so only the newest analyses went on."
            giving_up = dead_end(inventory, tokens[token], token_states[-2], previous_stack, edges)
            token_states.insert(-1, giving_up | {"dead_end": cause})
        states += token_states
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "ending": "The budget ran out, so the parse may be unsound." if reading.given_up else "Parsed.",
        "is_parsed": not reading.given_up,
    }


def _edges_and_stacks(
    inventory: Inventory, tokens: list[str], reading: SearchReading
) -> tuple[list[Json], list[list[int]]]:
    """Returns an edge for each expansion, and each state's stack as a list of the edges' indices.

    An expansion's edge is the phrase or the word that it changes. Its `kind` is the refinement of its label.
    """
    edges: list[Json] = []
    stacks: list[list[int]] = [[]]
    for parent, action, words_read in reading.states[1:, [PARENT, ACTION, READ]].tolist():
        stack = stacks[parent].copy()
        is_projection = action >= inventory.symbols.first_phrase
        if action == ATTACH:
            child = stack.pop()
            phrase = edges[stack.pop()]
            tree, kind = [*phrase["tree"], child], phrase["kind"]
        elif action in (CLOSE, END):
            phrase = edges[stack.pop()]
            tree, kind = phrase["tree"], phrase["kind"]
        else:
            first_child = stack.pop() if is_projection else [tokens[words_read - 1]]
            tree = [inventory.base_labels[action], first_child]
            _, _, kind = inventory.labels[action].partition(MARK)
        is_open = is_projection or action == ATTACH
        text = _describe_action(inventory, tokens, action, words_read)
        stacks.append([*stack, len(edges)])
        edges.append({"text": text, "tree": tree, "kind": kind, "wants": [OPEN] if is_open else []})
    return edges, stacks


def _replay_candidates(
    env: PackedAgendaEnv, tokens: list[str], reading: SearchReading
) -> list[list[tuple[str, float]]]:
    """Returns the choices on offer in each state, as their descriptions and relative probabilities."""
    inventory = env.model.inventory
    env.reset_to_sentence(0, tokens)
    search = env.search(0)
    candidates = []
    for words_read in reading.states[1:, READ].tolist():
        offers = search.offers()
        texts = [_describe_action(inventory, tokens, offer.action, offer.words_read) for offer in offers]
        probs = softmax([offer.score for offer in offers]).round(4).tolist()
        candidates.append(list(zip(texts, probs, strict=True)))
        search.expand_at(words_read)
    candidates.append([])  # The final state offers nothing.
    return candidates


def _describe_action(inventory: Inventory, tokens: list[str], action: int, words_read: int) -> str:
    """Returns a text such as "begin VP (passive), at 'raced'"."""
    text = inventory.labels[action]
    if action > END:
        label, _, refinement = text.partition(MARK)
        verb = "read" if action < inventory.symbols.first_phrase else "begin"
        text = f"{verb} {label} ({refinement})" if refinement else f"{verb} {label}"
    last_token = tokens[min(words_read, len(tokens)) - 1]
    return f"{text}, at {last_token!r}"
