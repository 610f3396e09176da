"""The `parse` command for the chart environment: parses a user's sentences, and describes each episode."""

import re

import numpy as np

from rllib_parse.core.abilities import Agent, ParseRequest, Parses
from rllib_parse.core.play import PlayerMaker, play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.rendering import Step, as_table
from rllib_parse.envs.chart.baselines import oracle
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.rendering import episode_steps
from rllib_parse.envs.chart.review import review_episode
from rllib_parse.envs.chart.task import Task
from rllib_parse.evaluation.sentences import tokenised_items
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

REPORTED_METRICS = ("steps", "return", "regret", "efficiency", "lag", "after_last_word")
EFFICIENCY_TEMPLATE = (
    "Efficiency: {efficiency:.2f} (the fewest steps, over those taken). On average an edge was built "
    "{lag:.1f} words behind the last one read, and {after_last_word:.0%} were built after the last word.\n"
)
REVIEW_TEMPLATE = "The oracle takes {fewest_steps} steps. Wasted steps: {wasted_steps}.\n"
NO_REVIEW = "To mark the steps that are not on a shortest parse, add --target forest.\n"
STEP_LINE = re.compile(r"(?m)^( *(\d+)\.  ).*\n")  # A line of `as_table`, with its margin and its number.


def parse_with_policy(policy: Agent[PackedChartEnv], request: ParseRequest) -> Parses:
    """Parses the request's sentences with a trained agent, under its task's grammar."""
    return _parse_all(policy.make_env(split="all", **request.options), policy.player, request)


def parse_with_oracle(grammar: Grammar, request: ParseRequest) -> Parses:
    """Parses the request's sentences with the oracle, under `grammar`."""
    return _parse_all(PackedChartEnv(Task(grammar), **request.options), oracle, request)


def _parse_all(env: PackedChartEnv, make_player: PlayerMaker, request: ParseRequest) -> Parses:
    # Build the tables now, so that a grammar that is too large is an error, and not each sentence's failure.
    _ = env.grammar.tables
    sentences = tracked(tokenised_items(request, env.grammar), "Parsing")
    rows = [_parse_one(env, make_player, words) | fields for words, fields in sentences]
    return Parses(rows, "".join(map(_format_row, rows)))


def _parse_one(env: PackedChartEnv, make_player: PlayerMaker, words: Sentence) -> Results:
    """Plays one sentence, and returns its row of results.

    Every row has `words`, `tree`, `steps` and `parses` (their number under the grammar). It also has either
    the episode's metrics and `actions`, or the `reason` that there is no tree. With the forest target, a
    parsed row also has `fewest_steps` and `wasted_steps`, and each action has `oracle`: None, or for a wasted
    step what the oracle would have done.
    """
    row: Results = {"words": list(words), "tree": None, "steps": None, "parses": None}
    if not words:
        return row | {"reason": "it has no words"}
    try:
        env.reset_to_sentence(0, words)
        if env.options.target == "forest":
            row["parses"] = env.playing(0).forest.count_parses()
        if row["parses"] == 0:
            return row | {"reason": env.playing(0).why_no_parse()}
        play_out(env, np.arange(1), make_player(env))
    except InputError as error:  # The sentence or its forest is past a limit.
        return row | {"reason": str(error)}
    tree = env.tree(0)
    if not tree:
        return row | {"reason": env.why_unfinished(0)}
    metrics = {
        name: value for name, value in env.metrics(0, detailed=True).items() if name in REPORTED_METRICS
    }
    actions = [step._asdict() for step in episode_steps(env, 0)]
    # An agent with the gold target needs no forest, and aims at a tree that a user's sentence lacks.
    if env.options.target == "forest" and (review := review_episode(env, 0)):
        metrics |= {"fewest_steps": review.fewest_steps, "wasted_steps": len(review.corrections)}
        for step, action in enumerate(actions):
            action["oracle"] = str(review.corrections[step]) if step in review.corrections else None
    return row | metrics | {"tree": str(tree), "actions": actions}


def _format_row(row: Results) -> str:
    """Returns the text that the command prints for one sentence."""
    words = " ".join(row["words"])
    if row["tree"] is None:
        return f"{words}\nNo parse: {row['reason']}.\n\n"
    parses = f" Parses under the grammar: {row['parses']}." if row["parses"] else ""
    efficiency = EFFICIENCY_TEMPLATE.format_map(row) if "efficiency" in row else ""
    review = REVIEW_TEMPLATE.format_map(row) if "wasted_steps" in row else NO_REVIEW
    table = _marked_table(row["actions"])
    return f"{words}\n{table}{row['tree']}\nSteps: {row['steps']}.{parses}\n{review}{efficiency}\n"


def _marked_table(actions: list[Results]) -> str:
    """Returns the table of steps, with a line under each wasted one that gives the oracle's action."""
    corrections = {number: action.get("oracle") for number, action in enumerate(actions, 1)}

    def marked(line: re.Match[str]) -> str:
        if correction := corrections.get(int(line[2])):
            return f"{line[0]}{' ' * len(line[1])}^ wasted. The oracle would {correction}\n"
        return line[0]

    steps = [Step(action["action"], action["added"], action["reward"]) for action in actions]
    return STEP_LINE.sub(marked, as_table(steps))
