"""Has a reader read sentences at its own pace, and measures the work at each token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from rllib_parse.core.errors import InputError, UntrainedError, warn
from rllib_parse.core.files import StrPath, cache_folder
from rllib_parse.core.packed import Packed
from rllib_parse.core.progress import tracked
from rllib_parse.core.protocol import Status
from rllib_parse.core.run_files import CONFIG, RESULTS, stored_options
from rllib_parse.corpora.tree import Tree
from rllib_parse.families.chart.env.options import EpisodeOptions
from rllib_parse.families.chart.env.packed import PackedChartEnv
from rllib_parse.families.chart.env.task import Task
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.grammar.stimuli import Vocabulary
from rllib_parse.families.chart.kernels import stepping
from rllib_parse.families.chart.kernels.anchoring import wanted_categories
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.families.chart.kernels.forest import Forest
from rllib_parse.families.chart.reader.least_effort import LeastEffort
from rllib_parse.families.chart.reader.searching import Searcher, search_all
from rllib_parse.families.chart.searcher.packed import PackedAgendaEnv
from rllib_parse.families.chart.searcher.task import SearcherTask

if TYPE_CHECKING:
    from rllib_parse.models.policy import Policy

BATCH = 128
STANDARD = "standard"  # In place of a run. A folder of that name is ./standard.


class Judgement(NamedTuple):
    observations: Packed[np.ndarray]
    chances: np.ndarray  # [candidates]: the probability of each.
    values: np.ndarray | None  # [states]


Judge = Callable[[np.ndarray], Judgement]


class Reader(NamedTuple):
    """An environment with a policy that reads in it: a trained agent, or the least-effort one."""

    env: PackedChartEnv
    new_judge: Callable[[], Judge]  # For one batch of episodes.
    is_stochastic: bool = False
    has_values: bool = False
    has_goals: bool = False

    @property
    def vocabulary(self) -> Vocabulary:
        return self.env.grammar


@dataclass
class Reading:
    """One sentence as it was read. The lists are by decision."""

    words_read: list[int] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    given_up: list[int] = field(default_factory=list)
    tree: Tree | None = None

    def work(self) -> list[np.ndarray]:
        """By token, the edges added at it."""
        return [rows[1:] for rows in np.split(self.edges, np.flatnonzero(self.edges[:, RULE] < 0)[1:])]

    def charts(self) -> list[np.ndarray]:
        """By token, the chart as it stood when the reader left it."""
        return [self.edges[:stop] for stop in [*np.flatnonzero(self.edges[:, RULE] < 0)[1:], len(self.edges)]]


def standard_reader_folder() -> Path:
    return cache_folder() / "readers" / STANDARD


def has_standard_reader() -> bool:
    """Whether its training has finished."""
    return (standard_reader_folder() / RESULTS).exists()


def _standard_reader_predates_the_searcher() -> bool:
    folder = standard_reader_folder()
    return (folder / CONFIG).exists() and stored_options(folder).get("env") != "agenda"


def open_reader(
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    must_be_paced: bool = True,
    encoding: str | None = None,
    **options: Any,
) -> Reader | Searcher:
    """A run's agent, or the least-effort policy under a grammar. The keywords are the episode's options."""
    if grammar is not None:
        if run is not None:
            raise InputError("give a run (--run) or a grammar (--grammar), but not both")
        task = Task(Grammar.of(grammar, encoding))
        env = PackedChartEnv(task, **(options | {"reading": "self-paced", "target": "gold", "end": "marked"}))
        return Reader(env, lambda: _least_effort_judge(env))
    from rllib_parse.models.interface import GoalModel
    from rllib_parse.models.policy import load_policy

    run = None if run == STANDARD else run
    if run is None and not has_standard_reader():
        raise UntrainedError(
            "there is no standard reader yet. Train it once with `rllib-parse read STIMULI --train`, "
            "or give --run or --grammar",
            "reader" if _standard_reader_predates_the_searcher() else "searcher",
            {"corpus": "open", "out": str(standard_reader_folder())},
        )
    policy = load_policy(Path(run or standard_reader_folder()).expanduser())
    if isinstance(policy.task, SearcherTask):
        return Searcher(cast(PackedAgendaEnv, policy.make_env(**(options | {"split": "all"}))), policy)
    if run is None:
        warn(f"the standard reader is an earlier kind. For the searcher, delete {standard_reader_folder()}")
    if not isinstance(policy.episode_options, EpisodeOptions):
        raise InputError(f"{run} is a {policy.task.family.name} run, which does not read word by word")
    if must_be_paced and policy.episode_options.reading != "self-paced":
        raise InputError(
            f"{run} was trained to read freely, so its steps belong to no word. Train one with "
            "`rllib-parse train searcher --corpus open`, or with --reading self-paced"
        )
    # A user's sentences have no trees, and a gold target is the one that needs no forest.
    env = cast(PackedChartEnv, policy.make_env(**(options | {"target": "gold", "split": "all"})))
    return Reader(
        env,
        lambda: _policy_judge(policy, env),
        is_stochastic=True,
        has_values=policy.has_values,
        has_goals=isinstance(policy.model, GoalModel),
    )


def _policy_judge(policy: "Policy", env: PackedChartEnv) -> Judge:
    from rllib_parse.models.groups import softmax
    from rllib_parse.models.policy import Actor

    actor = Actor(policy.model.eval(), env, BATCH)

    def judge(slots: np.ndarray) -> Judgement:
        scores, values, observations = actor.judge(slots, policy.has_values)
        return Judgement(observations, softmax(scores, observations.candidates), values)

    return judge


def _least_effort_judge(env: PackedChartEnv) -> Judge:
    player = LeastEffort(env)

    def judge(slots: np.ndarray) -> Judgement:
        observations = env.observe(slots)
        chances = np.zeros(len(observations.candidates))
        chances[observations.candidates.offsets[:-1] + player(slots)] = 1
        return Judgement(observations, chances, None)

    return judge


def obstacle(reader: Reader | Searcher, tokens: Sequence[str]) -> str | None:
    """The limit that a sentence is past, if any. The least-effort policy searches the whole forest."""
    try:
        reader.env.options.check_length(len(tokens))
        if isinstance(reader, Reader) and not reader.is_stochastic:
            Forest(reader.env.grammar, reader.env.grammar.encode(tokens), reader.env.options.max_forest)
    except InputError as limit:
        return str(limit)
    return None


def read_all(
    reader: Reader | Searcher, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
) -> list[Any]:
    """Greedy, or with a seed stochastic. Every sentence gets the same draws, so none sways another.

    Each is a `Reading`, or from a searcher a `Searched`.
    """
    if isinstance(reader, Searcher):
        return search_all(reader, sentences, seed)
    return [
        reading
        for first in tracked(range(0, len(sentences), BATCH), "Reading sentences")
        for reading in _read_batch(reader, sentences[first : first + BATCH], seed)
    ]


def _read_batch(
    reader: Reader, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None
) -> list[Reading]:
    env, judge, stream = reader.env, reader.new_judge(), np.random.default_rng(seed)
    for slot, sentence in enumerate(sentences):
        env.reset_to_sentence(slot, sentence)
    readings, slots = [Reading() for _ in sentences], np.arange(len(sentences))
    while len(slots):
        observations, chances, values = judge(slots)
        draw, choices = stream.random(), []
        for state, own in enumerate(np.split(chances, observations.candidates.offsets[1:-1])):
            reading, possible = readings[slots[state]], own[own > 0]
            reading.words_read.append(int(observations.states["words"][state]))
            reading.entropies.append(float(-possible @ np.log(possible)))
            reading.values.append(np.nan if values is None else float(values[state]))
            choices.append(own.argmax() if seed is None else own.cumsum()[:-1].searchsorted(draw, "right"))
        slots = slots[env.step(slots, np.array(choices))[1] == Status.RUNNING]
    for slot, reading in enumerate(readings):
        reading.edges = stepping.view(env.pool, slot)[1].copy()
        reading.given_up, reading.tree = env.words_given_up(slot), env.tree(slot)
    return readings


def current_analysis(grammar: Grammar, edges: np.ndarray) -> list[int]:
    """The incomplete edges that connect the last word read to the sentence's start, from the last back.

    At each link it takes the latest anchored edge that wants what follows.
    """
    end = int(edges[:, END].max(initial=0))
    wanted, corners = wanted_categories(grammar.tables, edges, end), grammar.corners
    chain: list[int] = []
    while end:
        for edge in reversed(np.flatnonzero((edges[:, END] == end) & (edges[:, RULE] >= 0)).tolist()):
            to_come = grammar.rules[edges[edge, RULE]].rhs[edges[edge, DOT] :]
            if not (to_come and wanted[edges[edge, START], edges[edge, SYMBOL]]):
                continue
            if not chain or (to_come[0] < len(corners) and corners[to_come[0], edges[chain[-1], SYMBOL]]):
                chain.append(edge)
                end = edges[edge, START]
                break
        else:
            break
    return chain
