"""Settings of the genotype panels, and of the Spark session that works on them."""

from __future__ import annotations

from typing import Any

from pydantic import Field, model_validator

from ceara.conf.fields import InputFiles, InputPath, Names, Section


class PanelSettings(Section):
    """One panel. A file, a glob or a list of them stands for `files`."""

    files: InputFiles = Field(
        [],
        description="Genotype files or globs, or Delta tables in Glow's schema. The content tells the format.",
    )
    tables: Names = Field([], description="Tables or views of the Spark session, in Glow's schema.")
    marker_map: InputPath | None = Field(
        None,
        description="A table of marker, chromosome and position, for files whose markers have only names.",
    )
    min_depth: int | None = Field(None, ge=0, description="Calls with a lower DP become missing.")
    max_depth: int | None = Field(None, ge=0, description="Calls with a higher DP become missing.")
    wait_for_chromosomes: bool = Field(
        True, description="Hold a batch back while it lacks chromosomes that the panel has."
    )
    withdrawn_files: Names = Field([], description="Files to leave out, each by its name or path.")
    withdrawn_batches: Names = Field(
        [],
        description="Batches to leave out, with all their files. Each is given by the name of one of them.",
    )
    withdrawn_samples: Names = Field(
        [], description="Samples to leave out, as if never genotyped: `name`, or `file:name` for one batch's."
    )

    @property
    def depth_bounds(self) -> list[int | None]:
        return [self.min_depth, self.max_depth]

    @model_validator(mode="before")
    @classmethod
    def _files_alone(cls, value: Any) -> Any:
        return {"files": value} if isinstance(value, str | list) else value

    @model_validator(mode="after")
    def _makes_sense(self) -> PanelSettings:
        if not self.files and not self.tables:
            raise ValueError("name the panel's files")
        if self.max_depth is not None and (self.min_depth or 0) > self.max_depth:
            raise ValueError("min_depth is above max_depth, so every call would be masked")
        return self


class SparkSettings(Section):
    """How the work is spread. The defaults come from the machine and the data."""

    partitions: int | None = Field(None, ge=1, description="Tasks for each distributed step.")
    cores: int | None = Field(
        None, ge=1, description="Cores of a local session. Default: all that are free to use."
    )
    conf: dict[str, str | bool] = Field({}, description="More Spark properties for a local session.")
