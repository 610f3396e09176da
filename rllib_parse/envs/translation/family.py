"""The translation family, as shared code knows it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from rllib_parse.core.family import Results
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.plain_family import LazyFamily
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import require_unchanged
from rllib_parse.envs.translation.options import TranslationOptions, TranslationTaskOptions
from rllib_parse.envs.translation.scores import METRICS, signature
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath


class TranslationFamily(LazyFamily):
    name, env_id, task_class = "translation", "rllib_parse/Translation-v0", TranslationTask
    task_options, episode_options = TranslationTaskOptions, TranslationOptions
    presets, metrics = Path(__file__).parent / "presets", METRICS
    # An episode is short, and a mistake early in it is paid for at the end. Costs are hundredths of BLEU.
    defaults: ClassVar = {
        **{"algo": "dagger", "encoder": "mlp", "hidden_size": 64, "train_step_limit": 0},
        **{"gamma": 1.0, "td_lambda": 0.9, "free_weight": 0.002, "entropy_coeff": 0.002},
    }

    @property
    def env_class(self) -> Any:  # type: ignore[override]
        from rllib_parse.envs.translation.packed import PackedTranslationEnv

        return PackedTranslationEnv

    def build_task(self, options: CorpusOptions) -> TranslationTask:
        return TranslationTask.of(options.part(TranslationTaskOptions))

    def build_task_for(self, own: Any, options: CorpusOptions) -> TranslationTask:
        require_unchanged(own, options, ("translator", "translator_prompt", "translator_epochs"))
        return TranslationTask.of(options.part(TranslationTaskOptions), own.parts)

    def test_set(self, source: StrPath, reference: StrPath) -> dict[str, object]:
        return {"corpus": (source, reference), "shares": (0, 0, 1), "fold": None}

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.translation.model import Interpreter

        return {"mlp": Interpreter}

    def baselines(self, env: Any) -> dict[str, Results]:
        from rllib_parse.envs.translation.baselines import baselines

        return baselines(env)

    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        raise InputError("this run translates, and builds no trees: use `rllib-parse translate`")

    def about_scores(self) -> Results:
        return {"bleu_signature": signature()}

    def remarks(self, results: Results) -> list[str]:
        count = results.get("inexact_optima")
        inexact = [f"The optimum of {count} sentences was found with a beam (--max-states)."] * bool(count)
        return [f"BLEU is sacreBLEU's: {results['bleu_signature']}", *inexact]


TRANSLATION = TranslationFamily()
