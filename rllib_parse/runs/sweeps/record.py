"""The record of a search, stored as search.json beside its trials.

Tune's state is made of pickles, so a search resumes from this record instead, as a new Tune experiment.
"""

import json
import time
import uuid
from typing import NamedTuple

from pyarrow.fs import FileSelector, FileSystem
from pydantic import BaseModel, Field

from rllib_parse import migrations
from rllib_parse.core.run_files import FORMAT_VERSION, check_version
from rllib_parse.utils.errors import warn
from rllib_parse.utils.files import SCRATCH, writing
from rllib_parse.utils.types import Results, Settings

RECORD = "search.json"
RUNNING = "running"


class TrialRecord(BaseModel):
    """One trial of a search: its settings, its results so far, and where it can resume from."""

    name: str = Field(pattern=r"^\w+$")
    settings: Settings  # The values that were drawn, by the names of their spaces.
    status: str = RUNNING  # Or "complete", "stopped", or "failed: " and the reason.
    history: list[Results] = []  # What it reported at each stage.
    checkpoint: str | None = None  # The path of the latest, relative to the record's folder.
    saved_stages: int = 0  # The number of rows of `history` that this checkpoint covers.

    @property
    def has_failed(self) -> bool:
        return self.status.startswith("failed")


class SearchRecord(BaseModel):
    """The contents of search.json."""

    format_version: int = FORMAT_VERSION
    defaults: Settings = {}  # Options that the sweep's file left to defaults which have changed since.
    seconds: float = 0.0  # The time that the search has run for.
    trials: list[TrialRecord] = []  # In the order in which they were drawn.


class Storage(NamedTuple):
    """The folder of a search's trials and record, on a local disk or in a bucket."""

    filesystem: FileSystem
    parent: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}"

    def files(self) -> set[str]:
        """Returns the relative paths of all the files under the folder."""
        selector = FileSelector(self.path, allow_not_found=True, recursive=True)
        entries = self.filesystem.get_file_info(selector)
        return {entry.path.removeprefix(f"{self.path}/") for entry in entries if entry.is_file}

    def for_new_trials(self) -> "Storage":
        """Returns this folder if empty, or else a new one inside, since Tune unpickles what it finds."""
        if not self.files():
            return self
        return Storage(
            self.filesystem, self.path, f"resumed-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        )

    def read_record(self, file_settings: Settings) -> SearchRecord | None:
        """Returns the stored record, or None if there is none. A damaged one is replaced by an empty one.

        An older release's record is rebuilt from Tune's JSON files and the settings of the sweep's file.
        """

        def read(name: str) -> bytes:
            with self.filesystem.open_input_stream(f"{self.path}/{name}") as file:
                return file.readall()

        files = self.files()
        try:
            if RECORD in files:
                stored = json.loads(read(RECORD))
            else:
                stored = migrations.search_record(files, read, file_settings)
            if not stored:
                return None
            version = stored.get("format_version")
            record = SearchRecord(**stored)
        except (ValueError, LookupError, TypeError, AttributeError):
            warn(
                f"the record of the search is damaged, so it starts again. The old trials stay in {self.path}"
            )
            return SearchRecord()
        check_version(version or FORMAT_VERSION)
        return record

    def write_record(self, record: SearchRecord) -> None:
        """Replaces the stored record atomically."""
        scratch = f"{self.path}/{SCRATCH}{RECORD}"
        with writing(self.path):
            self.filesystem.create_dir(self.path)
            with self.filesystem.open_output_stream(scratch) as file:
                file.write(json.dumps(record.model_dump(), indent=1).encode())
            self.filesystem.move(scratch, f"{self.path}/{RECORD}")
