"""What a search has done so far, as JSON beside its trials.

Tune's own record is made of pickles, so a search goes on from this one, as a new experiment of Tune's.
"""

import json
import time
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyarrow.fs import FileSelector, FileSystem
from pydantic import BaseModel, Field

from rllib_parse import migrations
from rllib_parse.core.run_files import FORMAT_VERSION, check_version
from rllib_parse.utils.errors import warn
from rllib_parse.utils.files import SCRATCH, writing

RECORD = "search.json"
RUNNING = "running"


class TrialRecord(BaseModel):
    name: str = Field(pattern=r"^\w+$")
    settings: dict[str, Any]
    status: str = RUNNING  # Or complete, stopped, or failed with the reason.
    history: list[dict[str, Any]] = []  # What it reported at each stage.
    checkpoint: str | None = None  # The latest, from the record's folder.
    saved_stages: int = 0  # How much of the history that holds.

    @property
    def has_failed(self) -> bool:
        return self.status.startswith("failed")


class SearchRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    defaults: dict[str, Any] = {}  # Options that the sweep's file left to defaults which have changed since.
    seconds: float = 0.0
    trials: list[TrialRecord] = []


class Storage(NamedTuple):
    filesystem: FileSystem
    parent: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}"

    def files(self) -> set[str]:
        found = self.filesystem.get_file_info(FileSelector(self.path, allow_not_found=True, recursive=True))
        return {one.path.removeprefix(f"{self.path}/") for one in found if one.is_file}

    def for_new_trials(self) -> "Storage":
        """Tune unpickles what it finds in its folder, so it only ever gets a new one."""
        if not self.files():
            return self
        return Storage(
            self.filesystem, self.path, f"resumed-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        )

    def read_record(self, plan: Mapping[str, Any]) -> SearchRecord | None:
        """`plan` has the options that the sweep's file names."""

        def read(name: str) -> bytes:
            with self.filesystem.open_input_stream(f"{self.path}/{name}") as stream:
                return stream.readall()

        files = self.files()
        try:
            stored = (
                json.loads(read(RECORD)) if RECORD in files else migrations.search_record(files, read, plan)
            )
            version = stored and stored.get("format_version")
            record = SearchRecord(**stored) if stored else None
        except (ValueError, LookupError, TypeError, AttributeError):
            warn(
                f"the record of the search is damaged, so it starts again. The old trials stay in {self.path}"
            )
            return SearchRecord()
        check_version(version or FORMAT_VERSION)
        return record

    def write_record(self, record: SearchRecord) -> None:
        scratch = f"{self.path}/{SCRATCH}{RECORD}"
        with writing(self.path):
            self.filesystem.create_dir(self.path)
            with self.filesystem.open_output_stream(scratch) as stream:
                stream.write(json.dumps(record.model_dump(), indent=1).encode())
            self.filesystem.move(scratch, f"{self.path}/{RECORD}")
