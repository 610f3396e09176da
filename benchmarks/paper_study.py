"""Redraws the tables and plots of the search in docs/paper.md, from results/. It trains nothing.

python -m benchmarks.paper_study

results/paper-study/search-NAME.json is the record of the sweep tune_configs/paper-NAME.yaml. Each sweep's
whole report is written to runs/paper-study/NAME. The other files there are result files: test-*.json have
five seeds and folds, and budget-*.json one run of `paper-tuned` each.
"""

import shutil
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.leaderboard import ROOT, with_tables
from rllib_parse.evaluation.result_files import pooled_figures, read_result
from rllib_parse.runs.curves import STEPS, VALUE
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.sweeps import effects
from rllib_parse.runs.sweeps.effects import ScoredTrial
from rllib_parse.runs.sweeps.record import SearchRecord
from rllib_parse.runs.sweeps.report import write_report
from rllib_parse.runs.sweeps.search_space import SweepPlan, read_plan
from rllib_parse.utils import tables
from rllib_parse.utils.types import Results

STUDY = ROOT / "results/paper-study"
WINNER = ROOT / "results/paper-paper-tuned.json"
PAGE = ROOT / "docs/paper.md"
IMAGES = ROOT / "docs/images"
REPORTS = ROOT / "runs/paper-study"
FIRST_ROUNDS = ("height5", "height7")  # The page shows the effects of these sweeps' settings.


class Search(NamedTuple):
    """One sweep of the study."""

    plan: SweepPlan
    record: SearchRecord

    @property
    def trials(self) -> list[ScoredTrial]:
        return effects.comparable_trials(self.plan, self.record.trials)

    @property
    def is_finished(self) -> bool:
        return len(self.trials) == self.plan.options.trials * len(self.plan.spaces["algo"].values)


class BudgetRun(NamedTuple):
    """One run of `paper-tuned`, on the first fold."""

    height: int
    steps: int
    workers: int
    figures: Results


def finished_searches() -> dict[str, Search]:
    """Returns the sweeps that have run all their trials, by name."""
    searches = {}
    for path in sorted(STUDY.glob("search-*.json"), key=lambda path: path.stem):
        name = path.stem.removeprefix("search-")
        plan = read_plan(ROOT / f"tune_configs/paper-{name}.yaml")
        searches[name] = Search(plan, SearchRecord.model_validate_json(path.read_bytes()))
    return {name: search for name, search in searches.items() if search.is_finished}


def algorithm_rows(searches: dict[str, Search]) -> Iterator[dict[str, str]]:
    """Yields a row for each sweep, with each algorithm's best and median validation regret."""
    for name, search in searches.items():
        row = {
            "Sweep": f"paper-{name}.yaml",
            "Steps": f"{search.plan.fixed['steps']:,}",
            "Trials of each": str(search.plan.options.trials),
        }
        for algo in search.plan.spaces["algo"].values:
            regrets = [trial.score for trial in search.trials if trial.settings["algo"] == algo]
            row[algo] = f"{min(regrets):.1f}; {median(regrets):.1f}"
        yield row


def effect_rows(search: Search) -> Iterator[dict[str, str]]:
    """Yields a row for each setting, by importance, with the effect of its best values."""
    for setting, importance in effects.importances(search.plan, search.trials).items():
        setting_effects = effects.effects(setting, search.plan.spaces[setting], search.trials)
        best = min(setting_effects, key=lambda effect: effect.mean)
        yield {
            "Setting": setting,
            "Importance": f"{importance:.2f}",
            "Trials": str(sum(effect.trials for effect in setting_effects)),
            "Best values": best.values,
            "Their effect": f"{best.effect:.1f} ({best.low:.1f} to {best.high:.1f})",
        }


def winner_rows() -> Iterator[dict[str, str]]:
    """Yields a row for each configuration that was tested on five fresh seeds and folds."""
    for path in [WINNER, *sorted(STUDY.glob("test-*.json"))]:
        result = read_result(path)
        for task_name, figures in pooled_figures(result)["by_task"].items():
            options = result["tasks"][task_name]["options"]
            yield {
                "Height": str(options["height"]),
                "Algorithm": options["algo"],
                "Encoder": f"{options['encoder']}, {options['hidden_size']}",
                "Invented sentences": f"{options['invented']:,}",
                "Steps": f"{options['steps']:,}",
                **_regret_cells(figures),
            }


def _regret_cells(figures: Results) -> dict[str, str]:
    return {
        "Test regret": "{regret:.1f} ({low:.1f} to {high:.1f})".format(**figures),
        "Median": f"{figures['regret_median']:.1f}",
    }


def budget_runs() -> list[BudgetRun]:
    """Returns the single runs of `paper-tuned`, by height and then by steps."""
    runs = []
    for path in STUDY.glob("budget-*.json"):
        result = read_result(path)
        [options] = (task["options"] for task in result["tasks"].values())
        runs.append(
            BudgetRun(options["height"], options["steps"], options["workers"], pooled_figures(result))
        )
    return sorted(runs, key=lambda run: (run.height, run.steps))


def budget_rows() -> Iterator[dict[str, str]]:
    """Yields a row for each single run, beside the baselines on the same sentences."""
    for height, steps, workers, figures in budget_runs():
        yield {
            "Height": str(height),
            "Steps": f"{steps:,}",
            "Workers": str(workers),
            **_regret_cells(figures),
            "Planner": f"{figures['baselines']['planner']['regret']:.1f}",
            "Random": f"{figures['baselines']['random']['regret']:,.0f}",
        }


def page() -> str:
    """Returns the text of the paper's page, with the study's tables as the stored results give them."""
    searches = finished_searches()
    rows_by_table = {
        "algorithms": algorithm_rows(searches),
        **{f"effects-{name}": effect_rows(searches[name]) for name in FIRST_ROUNDS},
        "tests": sorted(winner_rows(), key=lambda row: (row["Height"], len(row["Steps"]), row["Steps"])),
        "budgets": budget_rows(),
    }
    return with_tables(
        PAGE, {name: f"\n{tables.markdown(list(rows))}\n" for name, rows in rows_by_table.items()}
    )


def write_reports() -> None:
    """Writes each sweep's report, as `sweep` did, and copies the first one's plot into the manual."""
    for name, (plan, record) in finished_searches().items():
        options = train_options(track=plan.fixed["track"], height=plan.fixed["height"])
        task = options.family.build_task(options)
        (REPORTS / name).mkdir(parents=True, exist_ok=True)
        write_report(REPORTS / name, plan, record.trials, task.split_sizes()["validation"])
    shutil.copyfile(REPORTS / FIRST_ROUNDS[0] / "parameters.png", IMAGES / "search.png")


def draw_learning_curve() -> None:
    """Draws the README's plot: the winner's validation regret at height 5, against its steps."""
    runs = read_result(WINNER)["tasks"]["open, height 5"]["runs"]
    figure = Figure(figsize=(6.5, 3), layout="constrained")
    axes = figure.subplots()
    curves = np.array([run["curve"] for run in runs])  # The runs are validated at the same steps.
    steps, regrets = curves[0, :, STEPS], curves[:, :, VALUE]
    axes.plot(steps, regrets.mean(0), "o-", label="paper-tuned: the mean and range of five runs")
    axes.fill_between(steps, regrets.min(0), regrets.max(0), alpha=0.2, linewidth=0)
    axes.set(xlabel="training steps", ylabel="validation regret", yscale="log", ylim=(1, 300))
    _finish_plot(figure, "learning.png")


def draw_budget_curve() -> None:
    """Draws the test regret at height 5 against the budget, with one point for each single run."""
    runs = [run for run in budget_runs() if run.height == 5]
    steps = [run.steps for run in runs]
    regrets, lows, highs = ([run.figures[name] for run in runs] for name in ("regret", "low", "high"))
    figure = Figure(figsize=(6.5, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, regrets, "o-", label="paper-tuned, with its 95% interval")
    axes.fill_between(steps, lows, highs, alpha=0.2, linewidth=0)
    axes.axhline(
        runs[0].figures["baselines"]["planner"]["regret"], color="gray", linestyle="--", label="planner"
    )
    axes.set(xlabel="training steps", ylabel="test regret", xscale="log", yscale="log", ylim=(1, 100))
    _finish_plot(figure, "budgets.png")


def _finish_plot(figure: Figure, name: str) -> None:
    """Adds plain numbers, a grid and a legend, and saves the figure among the manual's images."""
    [axes] = figure.axes
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(IMAGES / name, dpi=110)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    write_reports()
    draw_learning_curve()
    draw_budget_curve()
