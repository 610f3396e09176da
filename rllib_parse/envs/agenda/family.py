"""The agenda environment's `Family`, through which commands, algorithms and stored runs reach it."""

from collections.abc import Mapping
from operator import truediv
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from rllib_parse.core.abilities import ParseRequest, Parses
from rllib_parse.core.metrics import Metrics, Score, summarise
from rllib_parse.core.plain_family import LazyFamily
from rllib_parse.core.play import play
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask, require_unchanged
from rllib_parse.data.treebank_scores import METRICS
from rllib_parse.envs.agenda.options import AgendaOptions, SearcherTaskOptions
from rllib_parse.envs.agenda.task import SearcherTask
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.packed import PackedAgendaEnv
    from rllib_parse.nn.policy import Policy


def best_first_episodes(env: "PackedAgendaEnv") -> list[dict[str, float]]:
    """Searches each sentence of the environment's split best first, and returns each episode's metrics."""
    episodes = []
    for example in tracked(env.examples, "Searching best first"):
        env.reset(0, example)
        env.finish_best_first(0)
        episodes.append(env.metrics(0, detailed=True))
    return episodes


class AgendaFamily(LazyFamily):
    """The agent chooses which analysis a generative left-corner parser expands next."""

    name = "agenda"
    env_id = "rllib_parse/Agenda-v0"
    task_class = SearcherTask
    task_options = SearcherTaskOptions
    episode_options = AgendaOptions
    has_oracle = False
    presets = Path(__file__).parent / "presets"
    agents = Path(__file__).parent / "agents"
    metrics = Metrics(
        (
            *METRICS.scores,
            Score("expansions_a_token", ("expansions", "tokens"), truediv, higher_is_better=False),
        ),
        objective="return",
        higher_is_better=True,
    )
    # The tree is scored at the end, so no episode is cut short and nothing is discounted.
    defaults: ClassVar = {
        "algo": "a2c",
        "encoder": "distance",
        "hidden_size": 32,
        "train_step_limit": 0,
        "gamma": 1.0,
    }

    @property
    def env_class(self) -> "type[PackedAgendaEnv]":  # type: ignore[override]
        from rllib_parse.envs.agenda.packed import PackedAgendaEnv

        return PackedAgendaEnv

    def build_task(self, options: CorpusOptions) -> SearcherTask:
        return SearcherTask.of(options.part(SearcherTaskOptions))

    def build_task_for(self, run_task: BaseTask, options: CorpusOptions) -> SearcherTask:
        """Builds a task on other trees, with the generative model that a run has already trained."""
        require_unchanged(run_task, options, ("language_model", "reader_epochs"))
        # Nothing is trained here, so the texts' licences do not matter.
        task_options = options.part(SearcherTaskOptions).model_copy(update={"unrestricted": False})
        return SearcherTask.of(task_options, cast(SearcherTask, run_task).grammar)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.agenda.model import Distance

        return {"distance": Distance}

    def baselines(self, env: "PackedAgendaEnv") -> dict[str, Results]:  # type: ignore[override]
        return {"best-first": summarise(best_first_episodes(env), self.metrics)}

    def chosen_options(self, policy: "Policy") -> dict[str, object]:
        """Resolves `order="auto"` after training.

        The learned order is chosen only if the confidence interval of its gain in return over best-first
        search, on the validation split, lies above zero.
        """
        order = cast(AgendaOptions, policy.episode_options).order
        if order != "auto" or not policy.task.split_sizes()["validation"]:
            return {}
        env = cast("PackedAgendaEnv", policy.make_env(split="validation"))
        pairs = zip(play(env, policy.player), best_first_episodes(env), strict=True)
        gains = [learned["return"] - best_first["return"] for learned, best_first in pairs]
        _, lower_bound, _ = mean_interval(gains)
        return {"order": "learned" if lower_bound > 0 else "best-first"}

    def parse(self, policy: "Policy", request: ParseRequest) -> Parses:
        from rllib_parse.envs.agenda.parse import parse_sentences

        return parse_sentences(policy, request)


AGENDA = AgendaFamily()
