"""A search, expansion by expansion, in the form of `viewer_states`."""

from typing import Any

from scipy.special import softmax

from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.transitions import ACTION, ATTACH, CLOSE, END, PARENT, READ
from rllib_parse.envs.agenda.trees import MARK, plain
from rllib_parse.reading.protocol import State, dead_end, mark_repair
from rllib_parse.reading.search.readings import Searched

OPEN = "…"  # Stands for what an open phrase may yet gain.


def search_episode(env: PackedAgendaEnv, tokens: list[str], reading: Searched) -> dict[str, Any]:
    """Each expansion adds one edge: the phrase or the word that it changes."""
    inventory = env.model.inventory
    edges: list[dict[str, Any]] = []
    stacks: list[list[int]] = [[]]  # By state, its edges.

    def text_of(action: int, read: int) -> str:
        return f"{_in_words(inventory, action)}, at {tokens[min(read, len(tokens)) - 1]!r}"

    for parent, action, read in reading.states[1:, [PARENT, ACTION, READ]].tolist():
        stack, label = stacks[parent].copy(), plain(inventory.labels[action])
        is_phrase = action >= inventory.symbols.first_phrase
        if action == ATTACH:
            item, phrase = stack.pop(), stack.pop()
            tree = [*edges[phrase]["tree"], item]
        elif action in (CLOSE, END):
            tree = edges[stack.pop()]["tree"]
        else:
            tree = [label, stack.pop() if is_phrase else [tokens[read - 1]]]
        stacks.append([*stack, len(edges)])
        edges.append(
            {"text": text_of(action, read), "tree": tree, "wants": [OPEN] * (is_phrase or action == ATTACH)}
        )

    env.reset_to_sentence(0, tokens)
    search, offers = env.search(0), []
    for heap in reading.states[1:, READ].tolist():
        actions, reads, scores = zip(*search.offers(), strict=True)
        offers.append(list(zip(map(text_of, actions, reads), softmax(scores).round(4).tolist(), strict=True)))
        search.expand_at(heap)
    offers.append([])

    states: list[State] = [{"read": 0, "edges": 0, "action": None, "analysis": [], "candidates": offers[0]}]
    for token, (expanded, _, reread) in enumerate(reading.work()):
        own = [
            {"read": token + 1, "edges": number, "action": edges[number - 1]["text"], "is_effort": True}
            | {"analysis": stacks[number], "newest": number - 1, "candidates": offers[number]}
            for number in expanded
        ]
        before = stacks[expanded.start - 1]
        if reread is not None:
            mark_repair(own, before, reread)
        if token in reading.given_up:
            cause = f"The search's budget ran out at {tokens[token]!r}, so only the newest analyses went on."
            own.insert(-1, dead_end(inventory, tokens[token], own[-2], before, edges) | {"dead_end": cause})
        states += own
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "gave_up": reading.given_up,
        "ending": "The budget ran out, so the parse may be unsound." if reading.given_up else "Parsed.",
        "is_parsed": not reading.given_up,
    }


def _in_words(inventory: Inventory, action: int) -> str:
    if action <= END:
        return inventory.labels[action]
    label, _, kind = inventory.labels[action].partition(MARK)
    verb = "read" if action < inventory.symbols.first_phrase else "begin"
    return f"{verb} {label} ({kind})" if kind else f"{verb} {label}"
