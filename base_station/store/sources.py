"""Several stores and logs, read as one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from base_station.store.reading import reading
from base_station.store.selection import choose_wearer
from base_station.store.store import STORE_NAME, Store

_FILES_A_SOURCE, _OTHER_FILES = 6, 128  # A log and its stand-in store have three files each.


class Sources:
    """A record that two of them hold counts once, and a wearer that one has deleted is gone."""

    def __init__(self, paths: Path | Sequence[Path]) -> None:
        given = [paths] if isinstance(paths, Path) else paths
        self.paths = list({path.resolve(): path for path in given}.values())
        _allow_open_files(_FILES_A_SOURCE * len(self.paths) + _OTHER_FILES)
        with ExitStack() as stack:
            self.stores = [stack.enter_context(reading(path)) for path in self.paths]
            self.deleted = {wearer for store in self.stores for wearer in store.deleted_wearers()}
            self._holders: dict[str, list[Store]] = {}
            for store in self.stores:
                for wearer in set(store.wearers()) - self.deleted:
                    self._holders.setdefault(wearer, []).append(store)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def wearers(self) -> list[str]:
        return sorted(self._holders)

    def choose(self, wanted: str | None) -> str:
        """The wearer of that pseudonym, or the only one."""
        return choose_wearer(self.wearers(), self.deleted, wanted)

    def choose_all(self, wanted: str | None) -> list[str]:
        several = wanted is None and len(self._holders) > 1
        return self.wearers() if several else [self.choose(wanted)]

    def paths_of(self, wearer: str) -> list[Path]:
        return [self.paths[self.stores.index(store)] for store in self._holders[wearer]]

    def only_store_of(self, wearer: str) -> Store | None:
        first, *others = self._holders[wearer]
        return None if others else first

    @contextmanager
    def store_of(self, wearer: str) -> Iterator[Store]:
        """A store with all of a wearer's records: a copy, if several sources hold some."""
        if store := self.only_store_of(wearer):
            yield store
            store.db.execute("PRAGMA shrink_memory")  # Or each source would keep 2 MB of pages.
            return
        from base_station.store.transfer import add_piece, pieces_of

        with TemporaryDirectory() as folder, Store(Path(folder) / STORE_NAME) as merged:
            merged.db.execute("PRAGMA synchronous = OFF")
            for holder in self._holders[wearer]:
                for piece in pieces_of(holder, wearer=wearer):
                    add_piece(merged, piece.content)
            yield merged


def _allow_open_files(count: int) -> None:
    """The usual soft limit, 256 on macOS, is too low for the homes of a large study."""
    with suppress(ImportError, ValueError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY and soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
