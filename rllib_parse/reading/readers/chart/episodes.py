"""Records a chart reader's episode step by step, in the format that `Reader.episode` describes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST_SUFFIX
from rllib_parse.envs.chart.features.goals import goal_stack
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.anchoring import wanted_categories
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL, Action, Edge
from rllib_parse.envs.chart.kernels.readout import read_edge, tree_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.review import Review, review_episode
from rllib_parse.reading.readers.chart.readings import PolicyFn, current_analysis
from rllib_parse.reading.readers.protocol import State, dead_end, mark_repair
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json

CANDIDATES_SHOWN = 6
MAX_RULES_SHOWN = 1000  # Of a larger grammar, the page has only the rules that the episode used.
ELLIPSIS = "…"  # Shown in place of `REST_SUFFIX`, which marks the nodes that binarisation adds.


class Decision(NamedTuple):
    """The policy's likeliest actions in one state, of which it took the first."""

    choices: list[int]
    texts: list[str]
    probabilities: list[float]
    candidate_count: int
    # Each edge that the action added, with the chart rows of its tree at that time. A failed scan adds none.
    # Giving up on a word also scans the next one, and so adds several.
    new_edges: dict[int, np.ndarray]


def chart_episode(env: PackedChartEnv, policy: PolicyFn, tokens: list[str], has_goals: bool) -> Json:
    """Reads a sentence greedily in slot 0, and returns the episode for the viewer."""
    edges, decisions = _play(env, policy, tokens)
    chart = stepping.view(env.pool, 0)[1].copy()
    review, review_text = _review(env)
    states = _states(edges, decisions, review)
    if has_goals:
        for state in states:
            state["goals"] = goal_stack(env.grammar.tables, chart[: state["edges"]]).tolist()

    status = env.status(0)
    ending = "Parsed." if status == Status.PARSED else f"No parse: {env.why_unfinished(0)}."
    failure = None
    if env.options.reading == "self-paced":
        for state in states[1:]:
            state["analysis"] = _latest_analysis(env, chart[: state["edges"]])
        states = _with_repairs(env, tokens, chart, edges, states)
    else:
        _add_fragments(chart, decisions, states)
        if status == Status.PARSED:
            states[-1]["analysis"] = [len(edges) - 1]
        elif status == Status.STUCK:
            ending = f"No parse: {env.playing(0).why_no_parse()}."
            failure = _first_failure(env.grammar, tokens, chart, edges, states[-1])
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "ending": ending,
        "is_parsed": status == Status.PARSED,
        "failure": failure,
        "review": review_text,
        "grammar": _describe_grammar(env.grammar, chart),
    }


def _play(env: PackedChartEnv, policy: PolicyFn, tokens: list[str]) -> tuple[list[Json], list[Decision]]:
    """Plays the episode. Each edge is described as it is added, since later edges may change its tree."""
    slots = np.zeros(1, np.int64)
    env.reset_to_sentence(0, tokens)
    edges: list[Json] = []
    decisions = []
    chart = stepping.view(env.pool, 0)[1].copy()
    while env.status(0) == Status.RUNNING:
        probabilities = policy(slots).probabilities
        likeliest = np.argsort(-probabilities, kind="stable")[:CANDIDATES_SHOWN]
        texts = _describe_actions(env, tokens, chart, likeliest)
        env.step(slots, likeliest[:1])
        chart = stepping.view(env.pool, 0)[1].copy()
        new_edges = range(len(edges), len(chart))
        edges += [_describe_edge(env, tokens, chart, number) for number in new_edges]
        shown = probabilities[likeliest].round(4).tolist()
        trees = {number: tree_rows(stepping.chart_of(env.pool, 0), number) for number in new_edges}
        decisions.append(Decision(likeliest.tolist(), texts, shown, len(probabilities), trees))
    return edges, decisions


def _review(env: PackedChartEnv) -> tuple[Review | None, str]:
    """Returns the oracle's review of slot 0, if it can give one, and a summary for the page."""
    try:
        review = review_episode(env, 0)
    except InputError:
        return None, "No step is marked as wasted, because the sentence has too many parses for the oracle."
    if review is None:
        return None, "No step is marked as wasted, because the grammar has no parse to aim at."
    is_parsed = env.status(0) == Status.PARSED
    taken = f"Steps taken: {len(review.oracle_choices)}." if is_parsed else "It stopped short of a parse."
    return (
        review,
        f"{taken} The fewest possible steps: {review.fewest_steps}. Wasted: {len(review.corrections)}.",
    )


def _states(edges: list[Json], decisions: list[Decision], review: Review | None) -> list[State]:
    """Returns the start, and the state after each new edge or failed scan. Their analyses are left empty."""
    states: list[State] = [{"read": 0, "edges": 0, "action": None, "analysis": []}]
    for step, decision in enumerate(decisions):
        before = states[-1]
        oracle_choices = review.oracle_choices[step] if review else []
        is_oracles = [choice in oracle_choices for choice in decision.choices]
        before["candidates"] = list(zip(decision.texts, decision.probabilities, is_oracles, strict=True))
        before["unlisted_candidates"] = decision.candidate_count - len(decision.choices)

        action = {"action": decision.texts[0]}
        if review and step in review.corrections:
            action["oracle"] = _describe_action(review.corrections[step])
        if not decision.new_edges:
            states.append({"read": before["read"], "edges": before["edges"], "analysis": []} | action)
        for number in decision.new_edges:
            is_token = edges[number]["rule"] < 0
            states.append(
                {
                    "read": states[-1]["read"] + is_token,
                    "edges": number + 1,
                    "analysis": [],
                    "newest": number,
                    "is_effort": not is_token,
                    **action,
                }
            )
            action = {"action": "read on"}
    return states


def _describe_actions(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, indices: np.ndarray
) -> list[str]:
    """Returns the text of each of the candidate actions at `indices`."""
    candidates = stepping.view(env.pool, 0)[2]
    chart_rows = chart.tolist()
    actions = [Action.from_row(row, chart_rows, env.grammar, tokens) for row in candidates[indices].tolist()]
    return list(map(_describe_action, actions))


def _describe_action(action: Action) -> str:
    return _for_display(f"{action.kind} {action.edge or ''}".strip())


def _describe_edge(env: PackedChartEnv, tokens: list[str], chart: np.ndarray, number: int) -> Json:
    """Returns an edge's text, span, rule and tree, and the symbols that it still wants."""
    edge = Edge.from_row(chart[number].tolist(), env.grammar, tokens)
    is_token = not edge.rhs
    tree = edge.lhs if is_token else read_edge(stepping.chart_of(env.pool, 0), env.grammar, tokens, number)
    return {
        "text": _for_display(str(edge)),
        "start": edge.start,
        "end": edge.end,
        "rule": int(chart[number, RULE]),
        "tree": nested_lists(tree),
        "wants": [_for_display(symbol) for symbol in edge.rhs[edge.dot :]],
    }


def _describe_grammar(grammar: Grammar, chart: np.ndarray) -> Json:
    """Returns the start symbol, the number of rules, and the number and both sides of each rule to show."""

    def name(symbol: int) -> str:
        is_word = symbol >= len(grammar.categories)
        return repr(grammar.names[symbol]) if is_word else _for_display(grammar.names[symbol])

    numbers = list(range(len(grammar.rules)))
    if len(numbers) > MAX_RULES_SHOWN:
        numbers = np.unique(chart[chart[:, RULE] >= 0, RULE]).tolist()
    rules = [
        (number, name(grammar.rules[number].lhs), " ".join(map(name, grammar.rules[number].rhs)))
        for number in numbers
    ]
    return {"start": name(grammar.start), "rule_count": len(grammar.rules), "rules": rules}


def _add_fragments(chart: np.ndarray, decisions: list[Decision], states: list[State]) -> None:
    """Sets each analysis of a free reading to its fragments: the edges that are part of no other.

    A wasted edge is a fragment only in the state that adds it, so that it hides nothing that is needed.
    """
    fragments: list[int] = []
    for decision, state in zip(decisions, states[1:], strict=True):
        shown = fragments
        for number, tree in decision.new_edges.items():
            shown = [*_not_absorbed(chart, number, tree, fragments), number]
        if "oracle" not in state:
            fragments = shown
        state["analysis"] = sorted(shown, key=lambda fragment: chart[fragment, START])


def _not_absorbed(chart: np.ndarray, number: int, tree: np.ndarray, fragments: list[int]) -> list[int]:
    """Returns the fragments that edge `number` neither extends nor has among the rows of its `tree`."""
    new_edge = chart[number]
    extended = [new_edge[START], new_edge[RULE], new_edge[DOT] - 1]
    contained = tree[:, [START, END, RULE]].tolist()
    return [
        fragment
        for fragment in fragments
        if chart[fragment, [START, RULE, DOT]].tolist() != extended
        and chart[fragment, [START, END, RULE]].tolist() not in contained
    ]


def _first_failure(
    grammar: Grammar, tokens: list[str], chart: np.ndarray, edges: list[Json], last: State
) -> State:
    """Returns a state that shows the first token at which a free reading's sentence becomes ungrammatical.

    The chart must be full, as it is when nothing more is licensed.
    """
    reach = 0  # The most tokens that begin some sentence, and leave it waiting for more.
    analysis: list[int] = []
    # `current_analysis` prefers later edges. In this order it prefers earlier rules, whatever the agent did.
    by_rule = np.argsort(-chart[:, RULE], kind="stable")
    while reach < len(tokens):
        numbers = by_rule[chart[by_rule, END] <= reach + 1]
        longer = numbers[current_analysis(grammar, chart[numbers])[::-1]].tolist()
        if not longer:
            break
        reach, analysis = reach + 1, longer

    is_sentence = (chart[:, START] == 0) & (chart[:, END] == reach + 1) & (chart[:, SYMBOL] == grammar.start)
    if is_sentence.any():  # It is complete, or it would have been waiting.
        cause = f"A dead end at {tokens[reach + 1]!r}. The sentence was complete, and nothing can follow it."
        whole = int(is_sentence.argmax())
        return last | {"read": reach + 2, "analysis": [whole], "newest": whole, "dead_end": cause}

    if reach < len(tokens):
        failure = dead_end(grammar, tokens[reach], last, analysis, edges)
        failure["read"] = reach + 1
    else:
        failure = dead_end(grammar, None, last, analysis, edges)
    is_wanted = wanted_categories(grammar.tables, chart, len(tokens))
    waiting = np.flatnonzero((chart[:, END] == reach) & (chart[:, RULE] >= 0)).tolist()
    anchored = [edge for edge in waiting if is_wanted[chart[edge, START], chart[edge, SYMBOL]]]
    wanted = dict.fromkeys(symbol for edge in anchored for symbol in edges[edge]["wants"][:1])
    if len(wanted) > 1:
        failure["dead_end"] += f" Any of these would have fitted: {', '.join(wanted)}."
    return failure


def _latest_analysis(env: PackedChartEnv, chart: np.ndarray) -> list[int]:
    """Returns the anchored edges that lead up to the start of the chart's last edge, and then that edge."""
    earlier = np.flatnonzero(chart[:, END] <= chart[-1, START])
    leading_up = earlier[current_analysis(env.grammar, chart[earlier])[::-1]]
    return [*leading_up.tolist(), len(chart) - 1]


def _with_repairs(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, edges: list[Json], states: list[State]
) -> list[State]:
    """Returns the states with reanalyses marked, and with a dead end added at each token that was given up.

    A token causes a reanalysis if its analysis lacks a node that the previous token's had.
    """

    def nodes(analysis: list[int]) -> set[tuple[str, int]]:
        return {node for edge in analysis for node in _nodes(edges[edge]["tree"], int(chart[edge, START]))}

    marked_states = states[:1]
    given_up = env.words_given_up(0)
    previous: list[int] = []
    for token in range(states[-1]["read"]):
        token_states = [state for state in states if state["read"] == token + 1]
        last_state = token_states[-1]
        analysis = current_analysis(env.grammar, chart[: last_state["edges"]])[::-1]
        if token in given_up:
            token_states.append(dead_end(env.grammar, tokens[token], last_state, analysis or previous, edges))
            analysis = []
        else:
            kept = last_state["analysis"] if token == len(tokens) - 1 else analysis
            if lost_nodes := nodes(previous) - nodes(kept):
                mark_repair(token_states, previous, min(start for _, start in lost_nodes))
        marked_states += token_states
        previous = analysis
    return marked_states


def _nodes(tree: list, start: int) -> Iterator[tuple[str, int]]:
    """Yields each node's label and start. A token's label is "", and binarisation's nodes are skipped."""
    stack = [tree]
    while stack:
        label, *children = stack.pop()
        if not children:
            yield "", start
            start += 1
        elif not label.endswith(ELLIPSIS):
            yield label, start
        stack += reversed(children)


def _for_display(text: str) -> str:
    return text.replace(REST_SUFFIX, ELLIPSIS)


def nested_lists(tree: Tree | str) -> list:
    """Converts a tree to `[label, *children]`, in which a token is `[token]`."""
    if isinstance(tree, str):
        return [tree]
    return [_for_display(tree.label), *map(nested_lists, tree.children)]
