"""The searcher's environment, as shared code knows it."""

from collections.abc import Mapping
from operator import truediv
from pathlib import Path
from typing import Any, ClassVar

from rllib_parse.core.family import Results
from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.plain_family import LazyFamily
from rllib_parse.core.play import play
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.summary import summarise
from rllib_parse.core.task import require_unchanged
from rllib_parse.data.treebank_scores import METRICS
from rllib_parse.envs.agenda.options import AgendaOptions, SearcherTaskOptions
from rllib_parse.envs.agenda.task import SearcherTask
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.utils.progress import tracked


def best_first_episodes(env: Any) -> list[dict[str, float]]:
    episodes = []
    for example in tracked(env.examples, "Searching best first"):
        env.reset(0, example)
        env.finish_best_first(0)
        episodes.append(env.metrics(0, detailed=True))
    return episodes


class AgendaFamily(LazyFamily):
    name, env_id, task_class = "agenda", "rllib_parse/Agenda-v0", SearcherTask
    task_options, episode_options, has_oracle = SearcherTaskOptions, AgendaOptions, False
    presets, agents = Path(__file__).parent / "presets", Path(__file__).parent / "agents"
    metrics = Metrics(
        (
            *METRICS.scores,
            Score("expansions_a_token", ("expansions", "tokens"), truediv, higher_is_better=False),
        ),
        objective="return",
        higher_is_better=True,
    )
    # The tree is judged at the end, so no episode is cut short and nothing is discounted.
    defaults: ClassVar = {
        "algo": "a2c",
        "encoder": "distance",
        "hidden_size": 32,
        "train_step_limit": 0,
        "gamma": 1.0,
    }

    @property
    def env_class(self) -> Any:  # type: ignore[override]
        from rllib_parse.envs.agenda.packed import PackedAgendaEnv

        return PackedAgendaEnv

    def build_task(self, options: CorpusOptions) -> SearcherTask:
        return SearcherTask.of(options.part(SearcherTaskOptions))

    def build_task_for(self, own: Any, options: CorpusOptions) -> SearcherTask:
        require_unchanged(own, options, ("language_model", "reader_epochs"))
        # Nothing is trained here, so any text will do.
        unlimited = options.part(SearcherTaskOptions).model_copy(update={"unrestricted": False})
        return SearcherTask.of(unlimited, own.grammar)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.agenda.model import Distance

        return {"distance": Distance}

    def baselines(self, env: Any) -> dict[str, Results]:
        return {"best-first": summarise(best_first_episodes(env), self.metrics)}

    def chosen_options(self, policy: Any) -> dict[str, object]:
        if policy.episode_options.order != "auto" or not policy.task.split_sizes()["validation"]:
            return {}
        env = policy.make_env(split="validation")
        both = zip(play(env, policy.player), best_first_episodes(env), strict=True)
        _, least_gain, _ = mean_interval([learned["return"] - fixed["return"] for learned, fixed in both])
        return {"order": "learned" if least_gain > 0 else "best-first"}  # A tie goes to the simpler.

    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        from rllib_parse.envs.agenda.parse import searched_parses

        return searched_parses(policy, request)


AGENDA = AgendaFamily()
