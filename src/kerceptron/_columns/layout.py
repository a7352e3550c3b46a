"""Where a container has the columns of a schema. That is worked out once for all its like."""

import functools
from collections.abc import Hashable, Mapping, Sequence

from kerceptron._columns.errors import name_difference
from kerceptron._columns.sources import Records, Source


class Layout:
    def __init__(self, source: Source, positions: Mapping[Hashable, int], by_key: bool) -> None:
        """`positions` are those of the schema's dense columns, by name."""
        self._like = type(source), source.keys, source.fields, source.shape[1]
        self._positions = positions
        self.given: dict[Hashable, int] | None = None  # each key's place, if it goes by keys
        self.others: dict[Hashable, int] = {}  # likewise, of those that are no dense columns
        self.is_in_order = not by_key or isinstance(source, Records) or source.keys == [*positions]
        if by_key:
            self.given = given = {key: place for place, key in enumerate(source.keys or ())}
            self.others = {key: place for key, place in given.items() if key not in positions}
            if len(given) < source.shape[1]:
                raise ValueError(
                    "X has two columns of one name, and this model goes by their names"
                )

    def fits(self, source: Source) -> bool:
        return self._like == (type(source), source.keys, source.fields, source.shape[1])

    @functools.cached_property
    def places(self) -> Sequence[int | None]:
        """Of each dense column in the container, if it is there."""
        if self.given is None:
            return range(len(self._positions))
        return list(map(self.given.get, self._positions))

    @staticmethod
    def check_order(
        source: Source,
        known: list[str] | None,
        labels: tuple[str, ...] | None,
        width: int,
        owner: str,
    ) -> None:
        """For a container that goes by position, against the schema's names, labels and width."""
        if source.keys is not None and source.keys == known:
            return
        if (names := source.names) is not None and known is not None and names != known:
            raise ValueError(name_difference(names, known))
        # Names that are not all text may only be a container's own numbers, unless they are moved.
        given, wanted = source.labels, labels or tuple(map(str, known or ()))
        if given and given != wanted and sorted(given) == sorted(wanted):
            raise ValueError(name_difference(given, wanted))
        if source.shape[1] != width:
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting {width} features as "
                "input."
            )
