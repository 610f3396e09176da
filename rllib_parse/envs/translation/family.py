"""The `Family` object through which commands and algorithms reach the translation environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rllib_parse.core.abilities import ParseRequest, Parses
from rllib_parse.core.plain_family import LazyFamily
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import require_unchanged
from rllib_parse.envs.translation.options import TranslationOptions, TranslationTaskOptions
from rllib_parse.envs.translation.scores import METRICS, bleu_signature
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.envs.translation.packed import PackedTranslationEnv


class TranslationFamily(LazyFamily):
    """Simultaneous translation. Methods import Numba and torch only when they are called."""

    name = "translation"
    env_id = "rllib_parse/Translation-v0"
    task_class = TranslationTask
    task_options = TranslationTaskOptions
    episode_options = TranslationOptions
    presets = Path(__file__).parent / "presets"
    metrics = METRICS
    defaults: ClassVar = {
        "algo": "dagger",
        "encoder": "mlp",
        "hidden_size": 64,
        # Episodes are short, and an early mistake is paid for at the end: no truncation, and no discount.
        "train_step_limit": 0,
        "gamma": 1.0,
        "td_lambda": 0.9,
        # These are small because an action's cost is only a few hundredths, with BLEU from 0 to 1.
        "free_weight": 0.002,
        "entropy_coeff": 0.002,
    }

    @property
    def env_class(self) -> "type[PackedTranslationEnv]":  # type: ignore[override]
        from rllib_parse.envs.translation.packed import PackedTranslationEnv

        return PackedTranslationEnv

    def build_task(self, options: CorpusOptions) -> TranslationTask:
        return TranslationTask.build(options.part(TranslationTaskOptions))

    def build_task_for(self, run_task: Any, options: CorpusOptions) -> TranslationTask:
        """Builds a task on another corpus, with the translator and the guesser of `run_task`."""
        require_unchanged(run_task, options, ("translator", "translator_prompt", "translator_epochs"))
        return TranslationTask.build(options.part(TranslationTaskOptions), run_task.parts)

    def test_set(self, source: StrPath, reference: StrPath) -> dict[str, object]:
        return {"corpus": (source, reference), "shares": (0, 0, 1), "fold": None}

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.translation.model import ReadWriteModel

        return {"mlp": ReadWriteModel}

    def baselines(self, env: Any) -> dict[str, Results]:
        from rllib_parse.envs.translation.baselines import baselines

        return baselines(env)

    def parse(self, policy: object, request: ParseRequest) -> Parses:
        raise InputError("this run translates, and builds no trees: use `rllib-parse translate`")

    def scoring_details(self) -> Results:
        return {"bleu_signature": bleu_signature()}

    def remarks(self, results: Results) -> list[str]:
        remarks = [f"BLEU is sacreBLEU's: {results['bleu_signature']}"]
        if count := results.get("inexact_optima"):
            remarks.append(f"The optimum of {count} sentences was found with a beam (--max-states).")
        return remarks


TRANSLATION = TranslationFamily()
