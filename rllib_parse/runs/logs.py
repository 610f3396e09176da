"""A run's metrics: CSV files, TensorBoard events and the learning curve."""

import csv
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rllib_parse.core.metrics import Metrics
from rllib_parse.core.run_files import EPISODES, METRICS
from rllib_parse.core.summary import NO_SCORES
from rllib_parse.utils.files import atomically, naming, writing

CURVE = "learning_curve.png"
METRIC_COLUMNS = (
    *("steps", "episodes", "seconds"),
    *("train_return", "train_steps", "train_regret", "train_masked_actions"),
    *("validation_return", "validation_steps", "validation_regret", "validation_unfinished"),
    *("lr", "epsilon", "loss", "value_loss", "entropy", "action_value", "clip_fraction", "replay_steps"),
    *("chosen_cost", "validation_at", "train_unfinished"),
)
EPISODE_COLUMNS = ("steps", "episode_return", "episode_steps", "episode_regret", "episode_unfinished")


class CsvLog:
    """Rows whose first column is the run's step count. They reach the disk at `flush`.

    A name that is new becomes a further column.
    """

    def __init__(self, path: Path, columns: tuple[str, ...], resumed_at: int) -> None:
        self.path, self.columns = path, columns
        # Rows past the checkpoint belong to training that was lost.
        with naming(path):
            self.pending: list[dict[str, Any]] = [
                row for row in read_rows(path) if resumed_at and int(row["steps"]) <= resumed_at
            ]
        self._keeps_file = False

    def flush(self) -> None:
        columns = tuple(dict.fromkeys([*self.columns, *(name for row in self.pending for name in row)]))
        if self._keeps_file and columns != self.columns:
            self.pending, self._keeps_file = [*read_rows(self.path), *self.pending], False
        self.columns = columns
        with atomically(self.path) as scratch:
            if self._keeps_file:
                shutil.copyfile(self.path, scratch)
            with scratch.open("a", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, self.columns)
                if not self._keeps_file:
                    writer.writeheader()
                writer.writerows(self.pending)
        self.pending, self._keeps_file = [], True


def read_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class _Board:
    """TensorBoard events, written in this thread. A full disk would kill a `SummaryWriter`'s, and hang it."""

    def __init__(self, folder: Path, resumed_at: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        self.folder = folder
        with writing(folder):
            folder.mkdir(exist_ok=True)
            self._writer = EventsWriter(str(folder / "events"))
        first_lost_step = resumed_at + 1 if resumed_at else 0  # TensorBoard hides older events from there on.
        self._write(first_lost_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, values: dict[str, float], step: int) -> None:
        from tensorboardX.summary import scalar

        for name, value in values.items():
            self._write(step, summary=scalar(name, value))

    def _write(self, step: int, **contents: object) -> None:
        from tensorboardX.proto.event_pb2 import Event

        with writing(self.folder):
            self._writer.write_event(Event(wall_time=time.time(), step=step, **contents))
            self._writer.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._writer.close()


class RunLogs:
    def __init__(self, folder: Path, resumed_at: int, measures: Metrics = NO_SCORES) -> None:
        self.folder, self.objective = folder, measures.objective
        self.columns = (*METRIC_COLUMNS, *(f"validation_{name}" for name in measures.score_names))
        self.metrics = CsvLog(folder / METRICS, self.columns, resumed_at)
        self.episodes = CsvLog(folder / EPISODES, EPISODE_COLUMNS, resumed_at)
        self.board = _Board(folder / "tensorboard", resumed_at)

    def add(self, result: dict[str, Any], episodes: Iterable[dict[str, float]]) -> None:
        values = result | result.get("learning", {})
        names = [name for name in self.columns if result["validated"] or not name.startswith("validation_")]
        row = {
            name: values[name]
            for name in [*names, *result.get("learning", {})]
            if values.get(name) is not None
        }
        self.metrics.pending.append(row)
        self.board.add(row, result["steps"])
        for episode in episodes:
            own = {name: episode.get(name.removeprefix("episode_")) for name in EPISODE_COLUMNS}
            self.episodes.pending.append(own | {"steps": result["steps"]})

    def flush(self) -> None:
        self.metrics.flush()
        self.episodes.flush()

    def close(self) -> None:
        self.board.close()

    def draw_curve(self, title: str, baselines: dict[str, float]) -> None:
        from matplotlib.figure import Figure

        figure, rows = Figure(figsize=(7, 4), layout="constrained"), read_rows(self.folder / METRICS)
        axes = figure.subplots()
        for at, column, label, style in (
            ("steps", f"train_{self.objective}", "train (exploring)", "-"),
            ("validation_at", f"validation_{self.objective}", "validation (greedy)", "o-"),
        ):
            if points := [
                (int(row[at] or row["steps"]), float(row[column])) for row in rows if row.get(column)
            ]:
                axes.plot(*zip(*points, strict=True), style, label=label, markersize=4)
        for (name, level), style in zip(baselines.items(), ("--", "-.", ":"), strict=False):
            axes.axhline(level, color="grey", linestyle=style, linewidth=1, label=name)
        if self.objective == "regret":  # It falls over orders of magnitude, towards zero.
            axes.set_yscale("symlog", linthresh=1)
            axes.set_ylim(bottom=0)
        axes.set(xlabel="steps", ylabel=self.objective)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_title(title, parse_math=False)
        axes.legend(fontsize="small")
        with atomically(self.folder / CURVE) as scratch:
            figure.savefig(scratch, dpi=120)
