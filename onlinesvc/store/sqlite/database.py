"""One SQLite file, shared by threads and processes: its transactions, its log and its room."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from onlinesvc.errors import AlreadyExists, Error, Exhausted, NotFound, Refused, Unavailable
from onlinesvc.store.contract import FULL, READ_ONLY, Conflict, Fault, raised
from onlinesvc.store.sqlite.groups import Groups, Job
from onlinesvc.store.sqlite.reserve import Reserve, margin

T = TypeVar("T")

# A new file has the last. One of format 1 stays so, since 0.1.0 may still serve some of its pools.
FORMATS = 1, 2
PATIENCE = 5.0  # seconds to wait for another process's lock
_APPLICATION = int.from_bytes(b"olsv")
_LOG_BYTES = 16 << 20  # past this the log is folded into the file, which every commit waits for
_PAGE_BYTES = 8192
_CACHE_KB = 32 << 10
_TRIAL_BYTES = 4 << 20  # the most that a probe writes
_LOW_BYTES = 256 << 10  # with less free on the disk, a probe writes
_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}


class Database:
    """All threads use one connection, since a commit empties the cache of every other."""

    def __init__(self, path: Path, schema: str, create: bool) -> None:
        self.path = path
        self._log = Path(f"{path}-wal")
        self._reserve = Reserve(path)
        self._full = False  # since a write found no room, until a probe finds some
        self._using = threading.Lock()  # the connection
        self._groups = Groups(self._using, self._settle)
        if not create and not (path.exists() and path.stat().st_size):
            raise NotFound(f"there is no store at {path}")
        if not path.exists():
            if not path.parent.is_dir():
                raise NotFound(f"there is no folder {path.parent} to hold the store")
            path.touch(mode=0o600)
        try:
            self._open(schema)
        except Exhausted:  # even reading needs room, for the log's index
            self._reserve.shrink(self._reserve.size * 7 // 8)
            self._open(schema)

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on one moment's data."""
        with self._using, self._explained():
            self._db.execute("BEGIN")
            try:
                return self._patiently(lambda: work(self._db))
            finally:
                self._db.rollback()

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own for a long read, which holds up nobody."""
        with self._explained(), closing(self._connect(PATIENCE)) as db:
            db.execute("BEGIN")
            yield db

    def write(self, work: Callable[[sqlite3.Connection], T], frees_room: bool = False) -> T:
        return raised(self.write_all([Job(work, frees_room)])[0])

    def write_all(self, jobs: Sequence[Job[T]]) -> list[T | Exception]:
        """Run each atomically and durably, in one transaction unless one of them fails."""
        return self._groups.run(jobs)

    def probe(self, try_room: Callable[[sqlite3.Connection, int], None]) -> Fault | None:
        """A quota shows only in a write, so after any sign of a full disk this tries one."""
        if not os.access(self.path, os.W_OK):
            return Fault(READ_ONLY, f"{self.path} is gone, or may not be written")
        if self._full or shutil.disk_usage(self.path.parent).free < _LOW_BYTES:
            try:
                self.write(lambda db: try_room(db, min(self._margin() // 2, _TRIAL_BYTES)))
            except Exhausted as error:
                return Fault(FULL, str(error))
            self._full = False
        return None

    def close(self) -> None:
        with self._using:
            self._db.close()

    def _open(self, schema: str) -> None:
        with self._explained():
            self._db = self._connect()
            try:
                self._patiently(lambda: self._prepare(schema))
                self._pages = self._count_pages()  # as of this connection's last write
            except BaseException:
                self._db.close()
                raise

    def _settle(self, jobs: list[Job[Any]]) -> None:
        try:
            try:
                self._transact(jobs)
            except Exhausted:
                if len(jobs) > 1:
                    raise
                self._retry_with_room(jobs[0])
        except BaseException as error:
            for job in jobs:
                job.error = error
            locked_out = _code(error.__cause__) == sqlite3.SQLITE_BUSY
            if len(jobs) > 1 and isinstance(error, Exception) and not locked_out:
                for job in jobs:  # one writer's fault must not fail the others
                    job.error = None
                    self._settle([job])

    def _transact(self, jobs: list[Job[Any]]) -> None:
        frees_room = all(job.frees_room for job in jobs)
        with self._transaction():
            if self._log.stat().st_size > _LOG_BYTES:
                self._checkpoint()
            for job in jobs:
                try:
                    job.result, job.error = job.work(self._db), None
                except (Conflict, AlreadyExists) as declined:
                    job.error = declined
            pages = self._count_pages()
            wanted = self._reserve_for(pages) if pages > self._pages else 0
            if wanted and not frees_room and not self._reserve.grow(wanted):
                raise self._no_room()
        if wanted and frees_room:  # any sooner, and the reserve could take the room for its log
            self._reserve.grow(wanted)
        self._pages = pages

    def _retry_with_room(self, job: Job[Any]) -> None:
        self._make_room(keep=0 if job.frees_room else 0.5)
        try:
            self._transact([job])
        except Exhausted:
            self._full = True
            raise
        finally:
            if job.frees_room:
                with suppress(Error):  # the commit's result must stand
                    self._make_room(keep=0.5)

    def _make_room(self, keep: float) -> None:
        """Fold the log into the file and cut it short. Keep this share of the margin in reserve."""
        with suppress(Exhausted), self._transaction():
            self._reserve.shrink(int(keep * self._margin()))
            self._checkpoint()
            # The next commit restarts the log, and cuts it to this limit.
            self._db.execute("PRAGMA journal_size_limit = 0")
            self._db.execute(f"PRAGMA application_id = {_APPLICATION}")  # a write of one page
        with self._transaction():
            self._db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
            self._reserve.grow(size := int(keep * self._margin()))
            self._reserve.shrink(size)
            self._pages = self._count_pages()

    def _count_pages(self) -> int:
        return int(self._db.execute("PRAGMA page_count").fetchone()[0])

    def _reserve_for(self, pages: int) -> int:
        unfolded = max(0, pages * _PAGE_BYTES - self.path.stat().st_size)
        return unfolded + self._margin()

    def _margin(self) -> int:
        [free] = self._db.execute("PRAGMA freelist_count").fetchone()
        return margin((self._count_pages() - free) * _PAGE_BYTES)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explained():
            self._begin()
            try:
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                raise

    def _begin(self) -> None:
        self._patiently(lambda: self._db.execute("BEGIN IMMEDIATE"))

    def _checkpoint(self) -> None:
        """Fold the log into the file while holding the write lock.

        Before SQLite 3.51.3, a checkpoint that races another connection's write can corrupt the
        file, and automatic checkpoints run after the lock is released.
        """
        with closing(self._connect()) as other:
            other.executescript("PRAGMA synchronous = FULL; PRAGMA checkpoint_fullfsync = ON")
            other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._db.rollback()  # only a transaction that begins afterwards can restart the log
        self._begin()

    def _connect(self, timeout: float = 0) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            timeout=timeout,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )

    def _prepare(self, schema: str) -> None:
        db = self._db
        db.rollback()
        self._is_ours()  # before anything is written
        db.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES};
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = FAST;
            PRAGMA wal_autocheckpoint = 0;
            PRAGMA journal_size_limit = {_LOG_BYTES};
            PRAGMA cache_size = -{_CACHE_KB};
            PRAGMA temp_store = MEMORY;
        """)
        if not self._is_ours():
            marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMATS[-1]}"
            db.executescript(f"BEGIN IMMEDIATE; {schema}; {marks}; COMMIT")

    def _is_ours(self) -> bool:
        """False for an empty file. Anything else that is not a store in `FORMATS` is refused."""
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or version or tables):
            return False
        if application != _APPLICATION:
            raise Refused(f"{self.path} is not an onlinesvc store; name another file")
        if version not in FORMATS:
            raise Refused(
                f"{self.path} has format version {version}; this release reads 1 to {FORMATS[-1]}"
            )
        return True

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """SQLite's own wait backs off to 100 ms, and so starves beside a busy process."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return attempt()
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.0005)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, FileNotFoundError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> Error:
        if getattr(error, "sqlite_errorname", "") in _NO_ROOM:
            return self._no_room()
        if _code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return Refused(f"{self.path} is not an onlinesvc store, or is damaged: {error}")
        return Unavailable(f"the store {self.path} is unavailable: {error}")

    def _no_room(self) -> Exhausted:
        return Exhausted(
            f"cannot write to {self.path}: its disk or quota is full. Make room on it, delete a "
            "pool, or lower a pool's memory"
        )


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
