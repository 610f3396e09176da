"""Writes a run's metrics: CSV files, TensorBoard events and the learning curve."""

import csv
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rllib_parse.core.metrics import NO_SCORES, Metrics
from rllib_parse.core.run_files import EPISODES, METRICS
from rllib_parse.utils.files import atomically, naming, writing
from rllib_parse.utils.types import Results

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
    """A CSV file whose first column is the run's step count. Rows wait in `pending` until `flush`.

    A row with a new key adds a column.
    """

    def __init__(self, path: Path, columns: tuple[str, ...], resumed_at: int) -> None:
        self.path = path
        self.columns = columns
        with naming(path):
            # Rows past the checkpoint belong to training that was lost.
            self.pending: list[Results] = [
                row for row in read_rows(path) if resumed_at and int(row["steps"]) <= resumed_at
            ]
        self._appends = False  # The first flush rewrites the file, and so does one that adds a column.

    def flush(self) -> None:
        """Writes the pending rows. The file is replaced atomically, so it never ends in half a row."""
        pending_columns = [name for row in self.pending for name in row]
        columns = tuple(dict.fromkeys([*self.columns, *pending_columns]))
        if self._appends and columns != self.columns:
            self.pending = [*read_rows(self.path), *self.pending]
            self._appends = False
        self.columns = columns
        with atomically(self.path) as scratch:
            if self._appends:
                shutil.copyfile(self.path, scratch)
            with scratch.open("a", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, self.columns)
                if not self._appends:
                    writer.writeheader()
                writer.writerows(self.pending)
        self.pending = []
        self._appends = True


def read_rows(path: Path) -> list[dict[str, str]]:
    """Returns the rows of a CSV file, or none if it does not exist."""
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class _TensorBoardLog:
    """Writes TensorBoard events in the caller's thread.

    A `SummaryWriter` writes in a background thread, which a full disk would kill, so that the run hangs.
    """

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
    """All the logs of one run. `resumed_at` is the step that it resumes from, or 0."""

    def __init__(self, folder: Path, resumed_at: int, measures: Metrics = NO_SCORES) -> None:
        self.folder = folder
        self.objective = measures.objective
        self.columns = (*METRIC_COLUMNS, *(f"validation_{name}" for name in measures.score_names))
        self.metrics = CsvLog(folder / METRICS, self.columns, resumed_at)
        self.episodes = CsvLog(folder / EPISODES, EPISODE_COLUMNS, resumed_at)
        self.board = _TensorBoardLog(folder / "tensorboard", resumed_at)

    def add(self, result: Results, episodes: Iterable[dict[str, float]]) -> None:
        """Logs an iteration's result, and the training episodes that ended in it."""
        learning = result.get("learning", {})
        values = result | learning
        # A result repeats the last validation, which is logged only when it is new.
        names = [name for name in self.columns if result["validated"] or not name.startswith("validation_")]
        row = {name: values[name] for name in [*names, *learning] if values.get(name) is not None}
        self.metrics.pending.append(row)
        self.board.add(row, result["steps"])
        for episode in episodes:
            episode_row = {name: episode.get(name.removeprefix("episode_")) for name in EPISODE_COLUMNS}
            self.episodes.pending.append(episode_row | {"steps": result["steps"]})

    def flush(self) -> None:
        self.metrics.flush()
        self.episodes.flush()

    def close(self) -> None:
        self.board.close()

    def draw_curve(self, title: str, baselines: dict[str, float]) -> None:
        """Saves the learning curve of the flushed rows, with a level line for each baseline's score."""
        from matplotlib.figure import Figure

        rows = read_rows(self.folder / METRICS)
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for step_column, score_column, label, style in (
            ("steps", f"train_{self.objective}", "train (exploring)", "-"),
            ("validation_at", f"validation_{self.objective}", "validation (greedy)", "o-"),
        ):
            scored_rows = [row for row in rows if row.get(score_column)]
            if scored_rows:
                steps = [int(row[step_column] or row["steps"]) for row in scored_rows]
                scores = [float(row[score_column]) for row in scored_rows]
                axes.plot(steps, scores, style, label=label, markersize=4)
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
