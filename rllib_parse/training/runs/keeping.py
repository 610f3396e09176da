"""Decides when a run saves a checkpoint, and which ones it keeps."""

import json
import shutil
import time
from typing import Any

from rllib_parse.core.run_files import BEST_CHECKPOINT, CHECKPOINTS, POLICY_FOLDER
from rllib_parse.training.config.options import TrainOptions
from rllib_parse.training.engine.algorithm import ParsingAlgorithm
from rllib_parse.training.runs.folder import RunFolder
from rllib_parse.training.runs.logs import RunLogs
from rllib_parse.utils.files import SCRATCH, reading, write_text


class CheckpointKeeper:
    """Keeps the latest `keep_checkpoints`, and the best by validation, which `checkpoints/best` names."""

    def __init__(
        self, algorithm: ParsingAlgorithm, folder: RunFolder, logs: RunLogs, options: TrainOptions
    ) -> None:
        self.algorithm, self.folder, self.logs, self.options = algorithm, folder, logs, options
        self.metrics = options.family.metrics_on(options.track)
        self._best_file = folder.path / CHECKPOINTS / BEST_CHECKPOINT
        self._best: dict[str, Any] = {}
        if self._best_file.exists():
            with reading(self._best_file) as data:
                self._best = json.loads(data)
        if self._best and not (folder.path / CHECKPOINTS / self._best["checkpoint"]).exists():
            self._best = {}
        self._saved_at = -float("inf")

    def after_iteration(self, result: dict[str, Any]) -> None:
        """Saves if it is time to, or if these weights are, or may prove to be, the best so far."""
        score = result.get(f"validation_{self.metrics.objective}") if result["validated"] else None
        is_best = score is not None and self._beats_best(score)
        if (
            is_best
            or self.algorithm.validating_at == result["steps"]
            or (result["validated"] and self.options.keep_checkpoints == "all")
            or time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
        ):
            # A validation in the background is of an earlier checkpoint, which was saved when it began.
            name = self.folder.checkpoint_path(result["validation_at"]).name if is_best else None
            self.save(
                {"checkpoint": name, "objective": self.metrics.objective, "score": score} if name else None
            )

    def save(self, new_best: dict[str, Any] | None = None) -> None:
        algorithm, folder = self.algorithm, self.folder
        self.logs.flush()
        folder.save_checkpoint(algorithm.counters.steps, algorithm.save_checkpoint)
        algorithm.policy().save(folder.path / POLICY_FOLDER)
        if new_best:
            write_text(self._best_file, json.dumps(new_best) + "\n")
            self._best = new_best
        self._remove_old()
        self._saved_at = time.monotonic()

    def _beats_best(self, score: float) -> bool:
        """Of two that tie, the later has had more training."""
        if not self._best:
            return True
        return score >= self._best["score"] if self.metrics.higher_is_better else score <= self._best["score"]

    def _remove_old(self) -> None:
        if (count := self.options.keep_checkpoints) == "all":
            return
        spared = {self._best.get("checkpoint")}
        if (steps := self.algorithm.validating_at) is not None:
            spared.add(self.folder.checkpoint_path(steps).name)
        for old in self.folder.checkpoints()[: -int(count)]:
            if old.name not in spared:
                shutil.rmtree(old.rename(old.with_name(SCRATCH + old.name)))
