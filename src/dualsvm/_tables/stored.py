"""The base of everything that a table model stores."""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Positive: TypeAlias = Annotated[float, Field(gt=0)]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**53)]


class Stored(BaseModel):
    """Plain data, checked when read. Field names are a file format: see docs/model-format.md."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)
