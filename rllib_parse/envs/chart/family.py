"""The `Family` through which shared code uses the chart environment.

Modules that need Numba or torch are imported inside the methods, so that importing this one is fast.
"""

from collections.abc import Mapping
from operator import truediv
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rllib_parse.core.abilities import Agent, ParseRequest, Parses
from rllib_parse.core.divisions import FEATURES, SEARCH
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Score
from rllib_parse.core.packed import Packed
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.unpacking import Boxes, Padded
from rllib_parse.data import treebank_scores
from rllib_parse.data.vectors import load_vectors
from rllib_parse.envs.chart.encoders.options import ChartModelOptions, VectorOptions
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.level_task import LevelTask, build_chart_task
from rllib_parse.envs.chart.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.envs.chart.task import Task
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json, Results

if TYPE_CHECKING:
    from rllib_parse.envs.chart.packed import PackedChartEnv
    from rllib_parse.envs.chart.proposer import ChartProposer

# What an evaluation measures, besides regret.
METRICS = treebank_scores.METRICS._replace(
    scores=(
        Score("efficiency", ("efficiency",), None),
        Score("lag", ("lag",), None, higher_is_better=None),
        Score("after_last_word", ("after_last_word",), None, higher_is_better=None),
        Score("unlicensed", ("refusals", "steps"), truediv, higher_is_better=False),
        *treebank_scores.METRICS.scores,
    )
)
BASELINE_DIVISIONS = {
    **dict.fromkeys(("oracle", "planner", "prober", "least-effort"), SEARCH),
    **dict.fromkeys(("best-first", "fitted", "look-ahead", "left-corner"), FEATURES),
}


class ChartFamily(Family[Task, "PackedChartEnv"]):
    """Left-corner chart parsing. See `Family` for what each member is for."""

    name = "chart"
    env_id = "rllib_parse/Chart-v0"
    task_class = Task
    bounds_cut_episodes = True
    task_options = TaskOptions
    episode_options = EpisodeOptions
    practice_options = PracticeOptions
    model_options = ChartModelOptions
    vector_options = VectorOptions
    metrics = METRICS
    tracks = TRACKS
    baseline_divisions = BASELINE_DIVISIONS
    presets = Path(__file__).parent / "presets"
    preset_keys = ("track", "height", "reading")
    agents = Path(__file__).parent / "agents"

    def build_task(self, options: CorpusOptions) -> Task:
        return build_chart_task(options.part(TaskOptions))

    def build_task_for(self, run_task: Task, options: CorpusOptions) -> Task:
        """Builds another task for a run that was trained on `run_task`.

        If the new task is a tier of generated grammars, the corpus options that it inherited are dropped.
        """
        task_options = options.part(TaskOptions)
        if task_options.tier and run_task.options:
            run_options = TaskOptions.checked(run_task.load_keywords)
            inherited = {
                name
                for name in task_options.changed_corpus_options()
                if getattr(task_options, name) == getattr(run_options, name)
            }
            task_options = TaskOptions(**task_options.model_dump(exclude=inherited))
        return build_chart_task(task_options)

    def read_task(self, data: Json) -> Task:
        task_class = LevelTask if data["options"].get("tier") else Task
        return task_class.from_json(data)

    def make_packed(self, **keywords: Any) -> "PackedChartEnv":
        from rllib_parse.envs.chart.packed import PackedChartEnv

        return PackedChartEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.envs.chart.padding import pack

        return pack(padded)

    def unpack(self, packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: object) -> Padded:
        from rllib_parse.envs.chart.padding import unpack_chart

        return unpack_chart(packed, boxes, trim, cast(Grammar, grammar))

    def shows_grammar(self, boxes: Boxes) -> bool:
        return "rules" in boxes

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.chart.encoders.catalogue import ENCODERS

        return ENCODERS

    def action_proposer(self, task: Task, options: ChartModelOptions) -> "ChartProposer | None":
        from rllib_parse.envs.chart.proposer import ChartProposer

        if options.actions == "select":
            return None
        if isinstance(task, LevelTask):
            raise InputError("--actions generate needs one grammar, so it does not apply with --tier")
        if options.encoder == "merit":
            raise InputError("merit ranks only licensed edges, so --actions generate needs another --encoder")
        return ChartProposer(task.grammar)

    def baselines(self, env: "PackedChartEnv") -> dict[str, Results]:
        from rllib_parse.envs.chart.baselines import baseline_results

        return baseline_results(env)

    def stats(self, env: "PackedChartEnv") -> Results:
        from rllib_parse.envs.chart.stats import corpus_stats, tier_stats

        return tier_stats(env) if env.is_generated else corpus_stats(env)

    def parse(self, policy: Agent["PackedChartEnv"], request: ParseRequest) -> Parses:
        from rllib_parse.envs.chart.parse import parse_with_policy

        return parse_with_policy(policy, request)

    def parse_with_grammar(self, grammar: object, request: ParseRequest) -> Parses:
        from rllib_parse.envs.chart.parse import parse_with_oracle

        return parse_with_oracle(Grammar.of(grammar, request.encoding), request)

    def task_under(self, run_task: Task, grammar: object, level: int | None, encoding: str | None) -> Task:
        """Returns the task for a user's sentences: with `grammar`, a level's grammar, or the run's."""
        if grammar is not None and level is not None:
            raise InputError("give --grammar or --level, but not both")
        if grammar is not None:
            return Task(Grammar.of(grammar, encoding))
        if isinstance(run_task, LevelTask):
            if level is None:
                raise InputError("this agent has no grammar of its own: give --grammar or --level")
            return run_task.level(level)
        if level is not None:
            raise InputError("--level is for an agent that was trained on generated grammars")
        return run_task

    def read_word_vectors(self, task: Task, options: VectorOptions) -> np.ndarray | None:
        """Loads the vectors of the grammar's words that `options.vectors` names, if it names any."""
        if not options.vectors:
            return None
        if getattr(options, "inputs", None) != "paper" or isinstance(task, LevelTask):
            raise InputError("vectors are read only with inputs 'paper'")
        size = len(task.grammar.categories)
        return load_vectors(options.vectors, task.grammar.words, size, task.options.get("encoding"))

    def stand_in_vectors(self, task: Task) -> np.ndarray | None:
        from rllib_parse.envs.chart.encoders.inputs import stand_in_vectors

        return None if isinstance(task, LevelTask) else stand_in_vectors(task.grammar).numpy()

    def remarks(self, results: Results) -> list[str]:
        count = results["no_parse"]
        return [f"{count} sentences have no parse under the grammar, and so no regret."] if count else []


CHART = ChartFamily()
