"""Ways to name the shards of a dataset."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from . import _core
from ._errors import UsageError
from ._functions import name_of
from ._native import Binder, call_text
from ._options import IoOptions, Path
from ._tables import Keys, Table
from ._typing import Self

Missing = Literal["error", "keep", "drop"]
MissingKeys = Literal["error", "ignore"]


@dataclass(frozen=True, repr=False)
class Shard:
    """One tar file, or a run of its samples. Change one with `dataclasses.replace`."""

    url: str
    """Its path or URL."""
    count: int | None = None
    """The samples in the whole file, if known. It is checked when the shard is read."""
    bytes: int | None = None
    """The size of the file, if known. It is checked too."""
    begin: int = 0
    """The first sample to read."""
    end: int | None = None
    """One past the last sample to read, or None for all."""
    padding: bool = False
    """Whether these samples are repeats that even out the ranks."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", os.fspath(self.url))

    def __repr__(self) -> str:
        known = "".join(f", {name}={value}" for name, value in list(vars(self).items())[1:] if value)
        return f"Shard({_core.redacted(self.url)!r}{known})"


class _Step:
    """One call of a method that makes a view. It keeps what the engine has worked out, but not when it is pickled."""

    def __init__(self, method: str, arguments: dict[str, Any]) -> None:
        self.method = method
        self.arguments = arguments
        self.cache = _core.ViewCache()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Step, (self.method, self.arguments)

    def __repr__(self) -> str:
        defaults = getattr(Shards, self.method).__kwdefaults__ or {}
        if self.method == "where":
            return f".where({self.arguments['column']})"
        given = {name: value or defaults.get(name) for name, value in self.arguments.items() if value is not None}
        return "." + call_text(self.method, given, defaults)


class Shards:
    """The shards of a dataset: a spec, several specs, or `Shard` objects, whose URLs are taken literally.

    A spec is a path, URL, brace pattern, `a::b` list, glob, folder, index, saved view, YAML file or text file of
    shards. Every function that takes shards also takes these directly, so you need this class only for its methods.

    The methods from `only` to `balanced` give a *view*: some of the samples, perhaps with weights or further fields,
    which are read in place. A view is worked out once, at its first use. Its shards must be local or have an index.
    """

    def __init__(self, shards: "AnyShards") -> None:
        self._specs: list[str] = []
        self._listed: list[Shard] = []
        self._index: str | None = None
        self._sidecars = True
        self._unfinished = False
        self._steps: list[_Step] = []
        self._conditions: dict[str, Any] = {}  # Tables give these as columns of booleans.
        self._native: _core.Shards | None = None
        if isinstance(shards, Shards):
            vars(self).update(vars(shards))
            return
        given = [shards] if isinstance(shards, str | os.PathLike | Shard) else list(shards)
        self._listed = [replace(shard) for shard in given if isinstance(shard, Shard)]
        self._specs = [os.fsdecode(spec) for spec in given if not isinstance(spec, Shard)]
        if self._listed and self._specs:
            raise TypeError("the list mixes specs with Shard objects; write each path as Shard(path)")

    def with_index(self, index: Path) -> Self:
        """The same shards, with counts and offsets from an index that does not lie beside them."""
        return self._changed(_index=os.fspath(index))

    def without_sidecars(self) -> Self:
        """The same shards, ignoring the indexes and sidecars beside them."""
        return self._changed(_sidecars=False)

    def allow_unfinished(self) -> Self:
        """The same shards, even if their writer is still running or was interrupted, so that some may be missing."""
        return self._changed(_unfinished=True)

    def joined_with(self, other: "AnyShards", *, missing: Missing = "error", replace: str | Sequence[str] = ()) -> Self:
        """The same shards, with the further fields that `other` holds, as `jobs.add_fields` writes them.

        Args:
            other: Its n-th shard must have the same keys as the n-th of these. The same order is quickest.
            missing: What becomes of a sample that `other` lacks. With "drop" the result is a view, with a length.
            replace: The joined fields that replace those of the same name. Any other that differs is an error.
        """
        return self._then("joined_with", other=Shards(other), missing=missing, replace=replace)

    def only(self, keys: Any, *, column: str | None = None, missing: MissingKeys = "error") -> Self:
        """The view of only the samples with these keys. They come in stored order, not in that of the keys.

        Args:
            keys: Texts in a list, an array, or an Arrow, pandas or Polars column. Or the path of a ".npy" file, or of a
                text file with a key on each line.
            column: If given, they are values of this column of a table, and not the samples' keys. For a DataComp
                subset, whose type is "u8,u8", it is "uid" if there is a table.
            missing: Whether a key that no sample has is an error.
        """
        return self._by_keys("only", Keys(keys), column, missing)

    def without(self, keys: Any, *, column: str | None = None, missing: MissingKeys = "error") -> Self:
        """The view of all samples but those with these keys. The arguments are those of `only`."""
        return self._by_keys("without", Keys(keys), column, missing)

    def with_table(
        self,
        table: Any,
        *,
        key: str = "key",
        on: str | None = None,
        columns: Mapping[str, str] | Sequence[str] | None = None,
        missing: Missing = "error",
    ) -> Self:
        """The view in which each sample has its row of a table. `where`, `weighted` and `balanced` can then use it.

        Args:
            table: A Parquet, CSV or JSON Lines file, a pattern of them, `beside(".parquet")`, a dict of columns, any
                object that exports an Arrow stream, or `Shards` whose fields are the columns. Rows that no sample has
                are passed over. All but streams need pyarrow.
            key: The column that holds the samples' keys, as texts.
            on: If given, `key` is matched with this column of an earlier table, such as "uid", and not with the keys.
            columns: New fields, each with the column that fills it, as in `{"txt": "caption"}`. They replace the
                shards' fields of the same names. A text is stored as it is, and other cells as the extension says.
            missing: What becomes of a sample with no row, or with a null in one of `columns`. To `where`, one that is
                kept has a row of nulls. It keeps its weight.
        """
        names = [columns] if isinstance(columns, str) else columns or ()
        fields = dict(names) if isinstance(names, Mapping) else {name: name for name in names}
        return self._then(
            "with_table",
            table=Table(table, is_shards=isinstance(table, Shards)),
            key=key,
            on=on,
            columns=fields,
            missing=missing,
        )

    def where(self, condition: Any) -> Self:
        """The view of the samples whose rows meet a condition. A null does not.

        The condition is a pyarrow expression, such as `pc.field("similarity") > 0.3`, or the name of a column of
        booleans, or a function from a `pyarrow.Table` to one boolean for each row. A function gets the table in
        pieces, with the rows that no sample has, so work out a mean or a quantile beforehand.
        """
        if isinstance(condition, str):
            if any(sign in condition for sign in "<>="):
                raise UsageError(
                    f'where() takes no formula such as {condition!r}; write pyarrow.compute.field("a") > 0.3'
                )
            condition = Table.field(condition)
        if not callable(condition) and not type(condition).__module__.startswith("pyarrow._compute"):
            raise TypeError(
                'where() takes a pyarrow expression, such as pyarrow.compute.field("score") > 0.3, or a function of a '
                f"table, not {type(condition).__name__}; for keys that you have chosen yourself, use only()"
            )
        label = f"{name_of(condition)}(table)" if callable(condition) else " ".join(str(condition).split())[:100]
        label = f"({label})" if label.isidentifier() else label
        while label in self._conditions:
            label += " "
        return self._changed(_conditions=self._conditions | {label: condition})._then("where", column=label)

    def weighted(self, weights: str | Mapping[str, float], *, missing: MissingKeys = "error") -> Self:
        """The view in which a sample comes as often in each pass as its weight says.

        A weight of 2.5 gives it two or three times, and one of 0.1 gives it in about every tenth pass. All passes have
        the same length. The weights multiply any earlier ones.

        Args:
            weights: The name of a table's column, or a dict from keys to weights. A sample that a dict lacks keeps its
                weight.
            missing: Whether a key of the dict that no sample has is an error.
        """
        if isinstance(weights, str):
            return self._then("weighted", column=weights)
        if not isinstance(weights, Mapping):
            raise TypeError(
                f"weighted() takes a column's name or a dict from keys to weights, not {type(weights).__name__}"
            )
        return self._by_keys("weighted", Keys(weights, weighted=True), None, missing)

    def balanced(self, column: str) -> Self:
        """The view of the same length in which all values of a table's column are equally frequent."""
        return self._then("balanced", column=column)

    def save(self, path: Path, *, io: IoOptions | None = None) -> None:
        """Stores the view under a name that ends in ".json", locally or in S3. That name is then a spec.

        A data file is written beside it. Reading the view needs both files and the shards, but no table.
        """
        bind = Binder()
        _core.save_view(bind({"shards": self, "path": path, "io": io or IoOptions()}))

    def count(self, *, io: IoOptions | None = None) -> int:
        """How many samples one pass has."""
        bind = Binder()
        return _core.count_samples(bind({"shards": self, "io": io or IoOptions()}))

    @classmethod
    def _of_native(cls, native: _core.Shards) -> Self:
        return cls("")._changed(_native=native)

    def _by_keys(self, method: str, keys: Keys, column: str | None, missing: MissingKeys) -> Self:
        if column is None and keys.are_uids and any(step.method == "with_table" for step in self._steps):
            column = "uid"
        return self._then(method, keys=keys, column=column, missing=missing)

    def _then(self, method: str, **arguments: Any) -> Self:
        view = self._changed(_steps=[*self._steps, _Step(method, arguments)])
        _core.check_shards(Binder()(view))
        return view

    def _changed(self, **attributes: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def _bind(self, bind: Binder) -> dict[str, Any]:
        def native(value: Any) -> Any:
            return bind(value.native(self._conditions) if isinstance(value, Table | Keys) else value)

        steps = [
            {"method": step.method, "cache": step.cache}
            | {name: native(value) for name, value in step.arguments.items()}
            for step in self._steps
        ]
        return {name[1:]: value for name, value in vars(self).items()} | {"steps": steps}

    def __repr__(self) -> str:
        """The expression that names these shards, with credentials left out and long lists shortened."""
        names = [repr(_core.redacted(spec)) for spec in self._specs] or [repr(shard) for shard in self._listed]
        if len(names) > 3:
            names = [names[0], f"... {len(names) - 2} more ...", names[-1]]
        text = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
        calls = f".with_index({_core.redacted(self._index)!r})" if self._index else ""
        calls += "" if self._sidecars else ".without_sidecars()"
        calls += ".allow_unfinished()" if self._unfinished else ""
        calls += "".join(map(repr, self._steps))
        return f"Shards({text}){calls}" if calls else text


AnyShards = Path | Shard | Shards | Iterable[Path] | Iterable[Shard]
