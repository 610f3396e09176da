"""The `evaluate` function, which opens whatever training has saved and plays it.

Nothing here starts Ray, and Ray is imported only to open a pickled checkpoint.
"""

from pathlib import Path

from rllib_parse.core.abilities import ReadsAlignedFiles
from rllib_parse.core.common_options import is_generating
from rllib_parse.core.divisions import checked_division
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import BENCHMARK_RESULTS, resolve_checkpoint, run_containing, stored_options
from rllib_parse.core.task import derive_task
from rllib_parse.evaluation.agents import (
    DEFAULT_SCOPE,
    Scope,
    evaluate_on_task,
    evaluate_on_track,
    evaluate_policy,
)
from rllib_parse.evaluation.functions import PolicyFunction, evaluate_function
from rllib_parse.evaluation.records import Evaluation
from rllib_parse.evaluation.result_files import pooled_figures, read_result
from rllib_parse.nn.export import OtherCorpusError, with_corpus
from rllib_parse.nn.policy import Policy, load_policy, with_actions
from rllib_parse.runs.folder import FINAL_RUNS, RunFolder
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Results, Settings


def evaluate(
    path: StrPath | PolicyFunction,
    split: str = "test",
    *,
    corpus: object = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
    per_sentence: bool = False,
    sample: int | None = None,
    actions: str | None = None,
    track: str | None = None,
    division: str | None = None,
    source: StrPath | None = None,
    reference: StrPath | None = None,
    **options: object,
) -> Results:
    """Plays an agent greedily over a split, once for each sentence, beside the baselines.

    By default, a saved agent plays the task that it was trained on. `corpus`, `track` or any of the family's
    task options choose other sentences. An export holds no sentences, so it needs one of those.

    Args:
        path: A run, a checkpoint, a Tune trial's folder, an export, or a sweep, which stands for its winner.
            A folder of pooled runs gives its stored results. It may also be a function, such as another
            library's agent, that takes a Gymnasium observation and returns an action.
        split: "train", "validation", "test" or "all".
        corpus: The name or path of another corpus to play, or a list of those.
        trust_pickle: Whether to open checkpoints of RLlib's own, which are pickles and could run any code.
        encoder: The model's `module:Class`, if it has moved or was only registered by name.
        per_sentence: Whether the results list each sentence's words and metrics, under `sentences`.
        sample: How many sentences to play, drawn with a fixed seed. Only for a saved agent.
        actions: "select" or "generate". By default, a saved agent acts as it was trained to, and a function
            selects.
        track: A benchmark track, whose sentences and rules are used.
        division: For a function, its division in the benchmark: "raw", "features", or "search" if it runs a
            parser. A result is listed on a track only if it has one.
        source: A test set to translate, with a sentence on each line. It needs `reference`.
        reference: Its reference translations, line for line.
        **options: For a saved agent, the family's task options, and `step_limit`, at which an episode is cut
            and scored at its worst. For a function, the environment's keywords, with `env` for the family,
            and `observations="packed"` if it takes a packed batch and returns a choice for each state.

    Returns:
        The task's `name`, the `env`, the `split`, a description of the `agent`, its `division`, the number of
        `episodes`, their mean `return`, `steps` and `regret`, the number `unfinished`, and the family's
        scores. The same figures are given for each of the `baselines`, and `by_source`, or `by_task` if a
        track has several tests. On a track, `track` says whether the result can be listed, and if not, why.

    Raises:
        InputError: If the agent or the corpus cannot be read, or an option is bad or does not apply.
    """
    if (source or reference) and (not (source and reference) or corpus or callable(path)):
        raise InputError("--source and --reference go together, with a run, and in place of --corpus")
    settings: Settings = options if corpus is None else options | {"corpus": corpus}
    if callable(path):
        if sample:
            raise InputError("`sample` is for a saved agent, and not for a function")
        family = family_named(settings.pop("env", None))
        observations = settings.pop("observations", "padded")
        chosen_track = family.track_named(track)
        return evaluate_function(
            path,
            family,
            chosen_track,
            split,
            observations,
            per_sentence,
            checked_division(division),
            settings,
            generates=is_generating(actions),
        )
    if division:
        raise InputError("`division` is for a function. A saved agent's follows from its model")

    step_limit = settings.pop("step_limit", None)
    scope = Scope.checked({"per_sentence": per_sentence, "sample": sample, "step_limit": step_limit})
    folder = Path(path).expanduser()
    if (folder / BENCHMARK_RESULTS).exists():
        if settings or actions or split != "test" or scope != DEFAULT_SCOPE:
            raise InputError(f"{folder} holds several runs. For other sentences, give one of them")
        return pooled_figures(read_result(folder / BENCHMARK_RESULTS))
    folder = min((folder / FINAL_RUNS).glob("seed*"), default=folder)  # A sweep's first final run, if any.
    folder = resolve_checkpoint(folder)
    policy = with_actions(open_policy(folder, trust_pickle, encoder), actions)
    if source and reference:
        family = policy.task.family
        if not isinstance(family, ReadsAlignedFiles):
            raise InputError(
                f"--source and --reference do not apply to the {family.name} environment. See --corpus"
            )
        settings |= family.test_set(source, reference)
    return evaluate_saved(policy, folder, split, scope, track, settings)


def evaluate_saved(
    policy: Policy,
    folder: Path,
    split: str,
    scope: Scope = DEFAULT_SCOPE,
    track: str | None = None,
    overrides: Settings | None = None,
) -> Evaluation:
    """Evaluates the policy that was opened from `folder`. `overrides` are task options.

    By default, the test split is played on the track of the run that saved the policy, if that had one.
    """
    overrides = overrides or {}
    run = folder if RunFolder(folder).holds_run() else run_containing(folder)
    run_options = stored_options(run) if run else {}
    default_track = run_options.get("track") if split == "test" and not overrides else None
    if chosen_track := policy.task.family.track_named(track or default_track):
        results = evaluate_on_track(policy, chosen_track, run_options, split, scope, overrides)
        if run and run != folder:
            departures = [*results["track"]["departures"], "it is one checkpoint of a run"]
            results["track"] = chosen_track.verdict(departures)
        return results
    if overrides:
        restored = _with_training_corpus(policy, folder, overrides)
        if not restored:
            return _evaluate_on_changed_task(policy, overrides, split, scope)
        policy = restored
    if not policy.task.examples:
        raise InputError(f"{folder} holds no trees. Give its corpus ({policy.task.name}) with --corpus")
    return evaluate_policy(policy, split, scope)


def _with_training_corpus(policy: Policy, folder: Path, overrides: Settings) -> Policy | None:
    """Returns the policy with its original task, if `overrides` name just the corpus that it came from."""
    if "corpus" not in overrides or overrides.keys() - {"corpus", "encoding"}:
        return None
    try:
        return with_corpus(policy, folder, overrides["corpus"], overrides.get("encoding"))
    except OtherCorpusError as difference:
        if not policy.task.examples:  # Whoever received this export may mean to check a published figure.
            warn(f"{difference}, so it is played as another corpus")
        return None


def _evaluate_on_changed_task(policy: Policy, overrides: Settings, split: str, scope: Scope) -> Evaluation:
    if not (policy.task.examples or "corpus" in overrides):
        raise InputError(f"an export holds no trees. Give a corpus, such as its own ({policy.task.name})")
    return evaluate_on_task(policy, derive_task(policy.task, overrides), split, scope)


def open_policy(folder: Path, trust_pickle: bool = False, encoder: str | None = None) -> Policy:
    """Loads a policy as `load_policy` does, after checking that a run's format is one that can be read."""
    run = RunFolder(folder)
    if run.holds_run():
        run.check_format()
    return load_policy(folder, trust_pickle, encoder)
