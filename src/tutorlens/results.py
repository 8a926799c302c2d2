"""What every result can do: print itself, and convert to a dataframe and to JSON."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Record(Mapping[str, Any]):
    """Base of a result's typed, immutable parts. A field is `record.lift` or `record["lift"]`."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dataclass_fields__)

    def __len__(self) -> int:
        return len(self.__dataclass_fields__)

    def to_dict(self) -> dict[str, Any]:
        return plain(self)


def plain(value: Any) -> Any:
    """Records and tuples, however nested, as the dicts and lists that JSON has."""
    if isinstance(value, Mapping):
        return {key: plain(one) for key, one in value.items()}
    return [plain(one) for one in value] if isinstance(value, list | tuple) else value


class Result(ABC):
    """Base of the results. Each is a `@dataclass(frozen=True, repr=False)`."""

    view: str
    """The module of `tutorlens.report.views` that shows this kind of result, by its `blocks` or,
    as `module:function`, by another function."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The whole result as plain values: the document that `--json` prints."""

    @abstractmethod
    def to_polars(self) -> pl.DataFrame:
        """The main table."""

    def to_pandas(self, *table: Any, **named: Any) -> Any:
        """What `to_polars` gives for the same arguments, as a pandas frame."""
        try:
            return self.to_polars(*table, **named).to_pandas()
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "to_pandas needs pandas and pyarrow: pip install pandas pyarrow. "
                "to_polars needs neither.",
                name=error.name,
            ) from error

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        from tutorlens.report.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from tutorlens.report.display import as_html

        return as_html(self)
