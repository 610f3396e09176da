"""The chart family, as shared code knows it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rllib_parse.core.family import Agent, Family, Results
from rllib_parse.core.files import StrPath
from rllib_parse.core.options import Options
from rllib_parse.core.packed import Packed
from rllib_parse.core.parses import Item, Parses
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.corpora.vectors import load_vectors
from rllib_parse.families.chart.env.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.families.chart.env.task import Task, build_task
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.models.options import ChartModelOptions, VectorOptions
from rllib_parse.families.chart.tracks import TRACKS
from rllib_parse.families.chart.treebank.scores import METRICS

if TYPE_CHECKING:
    from rllib_parse.families.chart.env.packed import PackedChartEnv


class ChartFamily(Family[Task, "PackedChartEnv"]):
    name, env_id, task_class = "chart", "rllib_parse/Chart-v0", Task
    task_options, episode_options, practice_options = TaskOptions, EpisodeOptions, PracticeOptions
    model_options, vector_options = ChartModelOptions, VectorOptions
    presets, metrics = Path(__file__).parent / "presets", METRICS
    tracks = TRACKS
    implied_options: ClassVar = {
        "grammar_from": "all",
        "factored": False,
        "without_cues": [],
        "rule_dropout": 0.0,
        "rule_noise": 0.0,
        "peers": False,
        "count_words": False,
        "peek": 0.0,
        "target": "forest",
        "reading": "free",
        "word_budget": 100,
        "oracle": True,
        "invented": 0,
        "novelty": 0.5,
    }

    def build_task(self, options: CorpusOptions) -> Task:
        return build_task(options.part(TaskOptions))

    def make_packed(self, **keywords: Any) -> "PackedChartEnv":
        from rllib_parse.families.chart.env.packed import PackedChartEnv

        return PackedChartEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.families.chart.env.padding import pack

        return pack(padded)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.families.chart.models.catalogue import ENCODERS

        return ENCODERS

    def baselines(self, env: "PackedChartEnv") -> dict[str, Results]:
        from rllib_parse.families.chart.baselines import baseline_results

        return baseline_results(env)

    def stats(self, env: "PackedChartEnv") -> Results:
        from rllib_parse.families.chart.stats import rung_stats

        return rung_stats(env)

    def parse(
        self,
        policy: Agent["PackedChartEnv"],
        items: list[Item],
        file: StrPath | None,
        columns: Sequence[str],
        options: Mapping[str, object],
        encoding: str | None = None,
    ) -> Parses:
        from rllib_parse.families.chart.parse import chart_parses

        return chart_parses(policy, items, file, columns, options, encoding)

    def parse_with_grammar(
        self, grammar: object, items: list[Item], options: Mapping[str, object], encoding: str | None = None
    ) -> Parses:
        from rllib_parse.families.chart.parse import oracle_parses

        return oracle_parses(Grammar.of(grammar, encoding), items, options)

    def read_word_vectors(self, task: Task, options: Options) -> np.ndarray | None:
        source, grammar = options.part(VectorOptions).vectors, task.grammar
        encoding = task.options.get("encoding")
        return load_vectors(source, grammar.words, len(grammar.categories), encoding) if source else None

    def stand_in_vectors(self, task: Task) -> np.ndarray:
        from rllib_parse.families.chart.models.paper_inputs import stand_in_vectors

        return stand_in_vectors(task.grammar).numpy()

    def replaced_by(self, changes: Mapping[str, object]) -> dict[str, object]:
        return {"max_height": None} if "height" in changes else {}

    def remarks(self, results: Results) -> list[str]:
        count = results["no_parse"]
        return [f"{count} sentences have no parse under the grammar, and so no regret."] if count else []


CHART = ChartFamily()
