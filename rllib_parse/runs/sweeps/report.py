"""Ranks a sweep's trials, and writes its tables, its plots and its report."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import SymmetricalLogLocator

from rllib_parse.core.metrics import NO_SCORES, Metrics
from rllib_parse.runs.sweeps import effects
from rllib_parse.runs.sweeps.effects import ScoredTrial
from rllib_parse.runs.sweeps.record import TrialRecord
from rllib_parse.runs.sweeps.search_space import RANGES, SweepPlan
from rllib_parse.utils import tables
from rllib_parse.utils.files import atomically, write_text
from rllib_parse.utils.types import Results

REPORT = "report.md"
FEWEST_EXAMPLES = 50  # In validation. With fewer, the ranking of good trials is mostly chance.


def small_validation_warning(examples: int) -> str | None:
    """Returns a warning if the validation split is too small to rank trials, or else None."""
    if examples >= FEWEST_EXAMPLES:
        return None
    return (
        f"the validation split has only {examples} examples, which is too few to rank trials reliably. "
        f"Use a larger corpus or validation share, with {FEWEST_EXAMPLES} or more"
    )


def ranked(trials: Sequence[TrialRecord], metrics: Metrics = NO_SCORES) -> list[TrialRecord]:
    """Returns the trials from best to worst. Of those that were stopped, the longer trained come first."""
    sign = -1 if metrics.higher_is_better else 1

    def key(trial: TrialRecord) -> tuple[bool, float, float]:
        if not trial.history:
            return trial.has_failed, math.inf, math.inf
        stage = math.inf if trial.status == "complete" else trial.history[-1]["stage"]
        return trial.has_failed, -stage, sign * trial.history[-1][f"validation_{metrics.objective}"]

    return sorted(trials, key=key)


def write_report(
    folder: Path, plan: SweepPlan, trials: Sequence[TrialRecord], validation_examples: int
) -> Results:
    """Writes a sweep's report, tables and plots in `folder`.

    Returns the tables: `trials` (the best first), `importance`, `effects` and `best_by_compute`.
    """
    ranking = ranked(trials, plan.metrics)
    compared = effects.comparable_trials(plan, trials)
    importance = effects.importances(plan, compared)
    drawn = [name for name in plan.spaces if any(name in trial.settings for trial in compared)]
    names = list(dict.fromkeys([*importance, *drawn]))
    findings: Results = {
        "trials": [_trial_row(plan, rank, trial) for rank, trial in enumerate(ranking, 1)],
        "importance": importance,
        "effects": [
            effect._asdict()
            for name in names
            for effect in effects.effects(name, plan.spaces[name], compared)
        ],
        "best_by_compute": effects.best_by_compute(plan, trials),
    }
    write_text(folder / "trials.csv", tables.csv_text(findings["trials"]))
    write_text(folder / "trials.md", tables.markdown(findings["trials"]))
    write_text(folder / REPORT, _report_text(plan, findings, len(compared), validation_examples))
    if measured := [trial for trial in ranking if trial.history]:
        _save(learning_curves(plan, measured), folder / "curves.png")
    if names:
        _save(scores_by_setting(plan, compared, names, _compared_budget(plan)), folder / "parameters.png")
    if records := findings["best_by_compute"]:
        minutes = sum(trial.history[-1]["seconds"] for trial in measured) / 60
        _save(best_against_compute(plan, records, minutes), folder / "compute.png")
    return findings


def _trial_row(plan: SweepPlan, rank: int, trial: TrialRecord) -> Results:
    """Returns a trial's row of the ranking. A drawn `steps` is renamed, since that key is taken."""
    last = trial.history[-1] if trial.history else {}
    return {
        "rank": rank,
        "trial": trial.name,
        **{name: last[name] for name in ("steps", "seconds", *plan.measures) if name in last},
        "status": trial.status,
        **{"steps_setting" if name == "steps" else name: value for name, value in trial.settings.items()},
    }


def _compared_budget(plan: SweepPlan) -> str:
    """Returns the words for the point of training at which trials are compared."""
    stage, stages = effects.compared_stage(plan), plan.options.stages
    return "at the end of the budget" if stage == stages else f"after {stage}/{stages} of the budget"


def _report_text(plan: SweepPlan, findings: Results, compared: int, validation_examples: int) -> str:
    """Returns the Markdown of report.md. `compared` is the number of trials that the effects rest on."""
    direction = "higher" if plan.metrics.higher_is_better else "lower"
    paragraphs = [
        "# Sweep report",
        f"Scores are validation {plan.metrics.objective} on {validation_examples:,} examples, and "
        f"{direction} is better. [trials.md](trials.md) ranks the trials.",
    ]
    if warning := small_validation_warning(validation_examples):
        paragraphs.append(f"**Warning:** {warning}.")
    if findings["effects"]:
        paragraphs += ["## What mattered", *_effect_paragraphs(plan, findings, compared)]
    if findings["best_by_compute"]:
        paragraphs += [
            "## The best score against compute",
            tables.markdown(findings["best_by_compute"]).rstrip(),
            "![The best score so far against the minutes of training](compute.png)",
        ]
    return "\n\n".join(paragraphs) + "\n"


def _effect_paragraphs(plan: SweepPlan, findings: Results, compared: int) -> list[str]:
    """Returns the paragraphs and tables of the section on which settings mattered."""
    total = len(findings["trials"])
    paragraphs = [
        f"{compared} of the {total} trials are compared, each by its score {_compared_budget(plan)}."
    ]
    if compared < total:
        paragraphs[0] += " The others failed or ran out of time before that."
    if importance := findings["importance"]:
        rows = [{"setting": name, "importance": share} for name, share in importance.items()]
        paragraphs += [
            "Importance is a setting's share in reaching the best quarter of those, by Optuna's PED-ANOVA.",
            tables.markdown(rows).rstrip(),
        ]
    paragraphs.append(
        "An effect is the mean score of the trials with some values, less that of the other trials that have "
        "the setting. Low and high are the ends of its 95% interval."
    )
    if plan.options.searcher == "optuna":
        paragraphs[-1] += (
            " Optuna draws good values together, so one setting's effect includes some of the others'."
        )
    return [
        *paragraphs,
        tables.markdown(findings["effects"]).rstrip(),
        "![Scores by setting](parameters.png)",
    ]


def learning_curves(plan: SweepPlan, ranking: Sequence[TrialRecord]) -> Figure:
    """Draws each trial's validation score against its steps, and marks the first of `ranking`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for rank, trial in enumerate(ranking):
        steps = [row["steps"] for row in trial.history]
        scores = [row[plan.measures[0]] for row in trial.history]
        if rank == 0:
            axes.plot(steps, scores, "o-", markersize=3, color="C3", zorder=3, label="ranked first")
        else:
            axes.plot(steps, scores, "o-", markersize=3, color="grey", alpha=0.5)
    axes.set(xlabel="steps", ylabel=f"validation {plan.metrics.objective}")
    _scale_scores(axes, plan)
    axes.legend()
    return figure


def scores_by_setting(
    plan: SweepPlan, trials: Sequence[ScoredTrial], names: Sequence[str], budget: str
) -> Figure:
    """Draws a panel for each of the settings `names`, with a point for each trial that has it."""
    columns = min(4, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(5, 3.2 * columns), 0.4 + 2.8 * rows), layout="constrained")
    for panel, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, panel, sharey=figure.axes[0] if figure.axes else None)
        space = plan.spaces[name]
        values = [trial.settings[name] for trial in trials if name in trial.settings]
        scores = [trial.score for trial in trials if name in trial.settings]
        positions = values if space.kind in RANGES else [space.values.index(value) for value in values]
        axes.scatter(positions, scores, alpha=0.6)
        if space.kind not in RANGES:
            axes.set_xticks(range(len(space.values)), list(map(str, space.values)), parse_math=False)
        elif space.kind == "log_uniform":
            axes.set_xscale("log")
            _label_log_axis(axes.xaxis)
            axes.tick_params("x", labelrotation=45)
        axes.set_xlabel(name, parse_math=False)
        _scale_scores(axes, plan)
    figure.suptitle(f"Validation {plan.metrics.objective} {budget}", fontsize="medium")
    return figure


def best_against_compute(plan: SweepPlan, records: Sequence[Results], total_minutes: float) -> Figure:
    """Draws the rows of `best_by_compute`, and carries the last of them on to the end of the search."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    minutes = [row["training_minutes"] for row in records]
    scores = [row[plan.measures[0]] for row in records]
    axes.step([*minutes, total_minutes], [*scores, scores[-1]], "o-", where="post", markevery=slice(-1))
    axes.set(
        xlabel="minutes of training, over all trials", ylabel=f"best validation {plan.metrics.objective}"
    )
    axes.set_xlim(left=0)
    return figure


def _scale_scores(axes: Axes, plan: SweepPlan) -> None:
    if plan.metrics.objective == "regret":  # It falls over orders of magnitude, towards zero.
        axes.set_yscale("symlog", linthresh=1)
        _label_log_axis(axes.yaxis)


def _label_log_axis(axis: Axis) -> None:
    """Puts plain numbers on a logarithmic axis, at 1, 2 and 5 times each power of ten.

    By default, an axis that spans about one power has either no labels or overlapping ones.
    """
    axis.set_major_locator(SymmetricalLogLocator(subs=(1, 2, 5), linthresh=1e-12, base=10))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def _save(figure: Figure, path: Path) -> None:
    with atomically(path) as scratch:
        figure.savefig(scratch, dpi=120)
