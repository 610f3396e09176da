"""The chart family, as shared code knows it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rllib_parse.core.family import Family, Results
from rllib_parse.core.packed import Packed
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.unpacking import Boxes, Padded
from rllib_parse.data.vectors import load_vectors
from rllib_parse.envs.chart.encoders.options import ChartModelOptions, VectorOptions
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.level_task import LevelTask, task_for, task_under
from rllib_parse.envs.chart.measures import METRICS
from rllib_parse.envs.chart.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.envs.chart.task import Task
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.utils.errors import InputError

if TYPE_CHECKING:
    from rllib_parse.envs.chart.packed import PackedChartEnv


class ChartFamily(Family[Task, "PackedChartEnv"]):
    name, env_id, task_class = "chart", "rllib_parse/Chart-v0", Task
    bounds_cut_episodes = True
    task_options, episode_options, practice_options = TaskOptions, EpisodeOptions, PracticeOptions
    model_options, vector_options = ChartModelOptions, VectorOptions
    presets, metrics = Path(__file__).parent / "presets", METRICS
    agents = Path(__file__).parent / "agents"
    tracks, preset_keys = TRACKS, ("track", "height", "reading")

    def build_task(self, options: CorpusOptions) -> Task:
        return task_for(options.part(TaskOptions))

    def build_task_for(self, own: Task, options: CorpusOptions) -> Task:
        """On generated grammars, what chose a run's own corpus falls away."""
        chosen = options.part(TaskOptions)
        kept = own.options and TaskOptions.checked(own.chosen_by)
        stale = {
            name for name in chosen.about_corpora() if kept and getattr(chosen, name) == getattr(kept, name)
        }
        return task_for(TaskOptions(**chosen.model_dump(exclude=stale)) if chosen.tier else chosen)

    def read_task(self, data: dict[str, Any]) -> Task:
        return (LevelTask if data["options"].get("tier") else Task).from_json(data)

    def make_packed(self, **keywords: Any) -> "PackedChartEnv":
        from rllib_parse.envs.chart.packed import PackedChartEnv

        return PackedChartEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.envs.chart.padding import pack

        return pack(padded)

    def unpack(self, packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: Any) -> Padded:
        from rllib_parse.envs.chart.padding import unpack_chart

        return unpack_chart(packed, boxes, trim, grammar)

    def shows_grammar(self, boxes: Boxes) -> bool:
        return "rules" in boxes

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.chart.encoders.catalogue import ENCODERS

        return ENCODERS

    def baselines(self, env: "PackedChartEnv") -> dict[str, Results]:
        from rllib_parse.envs.chart.baselines import baseline_results

        return baseline_results(env)

    def stats(self, env: "PackedChartEnv") -> Results:
        from rllib_parse.envs.chart.stats import rung_stats, tier_stats

        return tier_stats(env) if env.is_generated else rung_stats(env)

    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        from rllib_parse.envs.chart.parse import chart_parses

        return chart_parses(policy, request)

    def parse_with_grammar(self, grammar: object, request: ParseRequest) -> Parses:
        from rllib_parse.envs.chart.parse import oracle_parses

        return oracle_parses(Grammar.of(grammar, request.encoding), request)

    def task_under(self, own: Task, grammar: object, level: int | None, encoding: str | None) -> Task:
        return task_under(own, grammar, level, encoding)

    def read_word_vectors(self, task: Task, options: Any) -> np.ndarray | None:
        if not options.vectors:
            return None
        if getattr(options, "inputs", None) != "paper" or isinstance(task, LevelTask):
            raise InputError("vectors are read only with inputs 'paper'")
        words, size = task.grammar.words, len(task.grammar.categories)
        return load_vectors(options.vectors, words, size, task.options.get("encoding"))

    def stand_in_vectors(self, task: Task) -> np.ndarray | None:
        from rllib_parse.envs.chart.encoders.inputs import stand_in_vectors

        return None if isinstance(task, LevelTask) else stand_in_vectors(task.grammar).numpy()

    def remarks(self, results: Results) -> list[str]:
        count = results["no_parse"]
        return [f"{count} sentences have no parse under the grammar, and so no regret."] if count else []


CHART = ChartFamily()
