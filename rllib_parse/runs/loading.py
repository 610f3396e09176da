"""Opens and evaluates whatever training has saved. Nothing here starts Ray, and only a pickle imports it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rllib_parse.core.abilities import ReadsAlignedFiles
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import POOLED, checkpoint_at, run_around, stored_options
from rllib_parse.core.task import BaseTask, task_like
from rllib_parse.evaluation.agents import WHOLE, Scope, evaluate_elsewhere, evaluate_on_track, evaluate_policy
from rllib_parse.evaluation.functions import evaluate_function
from rllib_parse.evaluation.records import Evaluation
from rllib_parse.evaluation.result_files import pooled_figures, read_result
from rllib_parse.nn.export import OtherCorpusError, with_corpus
from rllib_parse.nn.policy import Policy, load_policy
from rllib_parse.runs.folder import FINAL_RUNS, RunFolder
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath


def evaluate(
    path: StrPath | Callable[[Any], Any],
    split: str = "test",
    *,
    corpus: object = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
    per_sentence: bool = False,
    sample: int | None = None,
    track: str | None = None,
    source: StrPath | None = None,
    reference: StrPath | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The results of a run, a checkpoint, a Tune trial, an export, or a function that acts on observations.

    `trust_pickle` and `encoder` are those of `load_policy`.

    `corpus`, a `track` or any of the family's task options choose other sentences than the run's own. An
    export needs one of those. `source` and `reference` are a test set in two line-aligned files. `sample`
    and `step_limit` bound the work. For a function, the keywords are the environment's, with `env` for its
    family, and `observations="packed"` if it takes packed batches.
    """
    if (source or reference) and (not (source and reference) or corpus or callable(path)):
        raise InputError("--source and --reference go together, with a run, and in place of --corpus")
    options |= {} if corpus is None else {"corpus": corpus}
    if callable(path):
        if sample:
            raise InputError("`sample` is for a saved agent, and not for a function")
        family, form = family_named(options.pop("env", None)), options.pop("observations", "padded")
        return evaluate_function(path, family, family.track_named(track), split, form, per_sentence, options)
    limit = options.pop("step_limit", None)
    scope = Scope.checked({"per_sentence": per_sentence, "sample": sample, "step_limit": limit})
    folder = Path(path).expanduser()
    if (folder / POOLED).exists():
        if options or split != "test" or scope != WHOLE:
            raise InputError(f"{folder} holds several runs. For other sentences, give one of them")
        return pooled_figures(read_result(folder / POOLED))
    folder = min((folder / FINAL_RUNS).glob("seed*"), default=folder)  # A sweep stands for its winner.
    folder = checkpoint_at(folder)
    policy = open_policy(folder, trust_pickle, encoder)
    if source and reference:
        if not isinstance(owner := policy.task.family, ReadsAlignedFiles):
            raise InputError(
                f"--source and --reference do not apply to the {owner.name} environment. See --corpus"
            )
        options |= owner.test_set(source, reference)
    return evaluate_saved(policy, folder, split, scope, track, options)


def evaluate_saved(
    policy: Policy,
    folder: Path,
    split: str,
    scope: Scope = WHOLE,
    track: str | None = None,
    options: dict[str, Any] | None = None,
) -> Evaluation:
    """Plays the policy that was opened from `folder`, by default on the track of the run that saved it."""
    run = folder if RunFolder(folder).holds_run() else run_around(folder)
    stored, options = stored_options(run) if run else {}, options or {}
    usual = stored.get("track") if split == "test" and not options else None
    if chosen := policy.task.family.track_named(track or usual):
        results = evaluate_on_track(policy, chosen, stored, split, scope, options)
        if run and run != folder:
            results["track"] = chosen.verdict(
                [*results["track"]["departures"], "it is one checkpoint of a run"]
            )
        return results
    if options:
        if not (own := _with_own_trees(policy, folder, options)):
            return evaluate_elsewhere(policy, _other_task(policy, options), split, scope)
        policy = own
    if not policy.task.examples:
        raise InputError(f"{folder} holds no trees. Give its corpus ({policy.task.name}) with --corpus")
    return evaluate_policy(policy, split, scope)


def _with_own_trees(policy: Policy, folder: Path, options: dict[str, Any]) -> Policy | None:
    """If the corpus is the one that the run was made from."""
    if "corpus" not in options or options.keys() - {"corpus", "encoding"}:
        return None
    try:
        return with_corpus(policy, folder, options.get("corpus"), options.get("encoding"))
    except OtherCorpusError as difference:
        if not policy.task.examples:  # Its recipient may mean to check a published figure.
            warn(f"{difference}, so it is played as another corpus")
        return None


def _other_task(policy: Policy, options: dict[str, Any]) -> BaseTask:
    if not (policy.task.examples or "corpus" in options):
        raise InputError(f"an export holds no trees. Give a corpus, such as its own ({policy.task.name})")
    return task_like(policy.task, options)


def open_policy(folder: Path, trust_pickle: bool = False, encoder: str | None = None) -> Policy:
    if (run := RunFolder(folder)).holds_run():
        run.check_format()
    return load_policy(folder, trust_pickle, encoder)
