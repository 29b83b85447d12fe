"""One SQLite file, shared by threads and processes, whose writers share a sync."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from onlinesvc.errors import AlreadyExists, Error, Exhausted, NotFound, Refused, Unavailable
from onlinesvc.store.contract import FORMAT, Conflict

T = TypeVar("T")

PATIENCE = 5.0  # seconds to wait for another process's lock
_APPLICATION = int.from_bytes(b"olsv")
_LOG_BYTES = 32 << 20  # the write-ahead log is folded into the file when it passes this
_PAGE_BYTES = 8192
_CACHE_KB = 32 << 10
_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}


class _Job(Generic[T]):
    result: T

    def __init__(self, work: Callable[[sqlite3.Connection], T]) -> None:
        self.work = work
        self.error: BaseException | None = None
        self.done = False
        self.wake = threading.Lock()
        self.wake.acquire()


class Database:
    """All threads use one connection, since a commit empties the cache of every other."""

    def __init__(self, path: Path, schema: str, create: bool, undone: Callable[[], None]) -> None:
        """`undone` is called after a rollback, to drop whatever was cached from the transaction."""
        self.path, self._undone = path, undone
        self._log = Path(f"{path}-wal")
        self._using = threading.Lock()  # the connection
        self._queueing = threading.Lock()  # the two below
        self._jobs: list[_Job[Any]] = []
        self._led = False
        if not create and not (path.exists() and path.stat().st_size):
            raise NotFound(f"there is no store at {path}")
        if not path.exists():
            if not path.parent.is_dir():
                raise NotFound(f"there is no folder {path.parent} to hold the store")
            path.touch(mode=0o600)
        with self._explained():
            self._db = self._connect()
            try:
                self._patiently(lambda: self._prepare(schema))
            except BaseException:
                self._db.close()
                raise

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

    def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` atomically and durably. It may decline, by `Conflict`, only before it writes.

        One waiting thread leads: it runs all the waiting work in one transaction.
        """
        job = _Job(work)
        with self._queueing:
            self._jobs.append(job)
            follows, self._led = self._led, True
        if follows:
            job.wake.acquire()
        if not job.done:
            self._lead()
        if job.error:
            raise job.error
        return job.result

    def close(self) -> None:
        with self._using:
            self._db.close()

    def _lead(self) -> None:
        with self._using:
            with self._queueing:
                jobs, self._jobs = self._jobs, []
            self._settle(jobs)
        with self._queueing:
            self._led = bool(self._jobs)
            if self._led:
                self._jobs[0].wake.release()
        for job in jobs:
            job.done = True
            job.wake.release()

    def _settle(self, jobs: list[_Job[Any]]) -> None:
        try:
            with self._explained():
                self._transact(jobs)
        except BaseException as error:
            for job in jobs:
                job.error = error
            locked_out = _code(error.__cause__) == sqlite3.SQLITE_BUSY
            if len(jobs) > 1 and isinstance(error, Exception) and not locked_out:
                for job in jobs:  # one writer's fault must not fail the others
                    job.error = None
                    self._settle([job])

    def _transact(self, jobs: list[_Job[Any]]) -> None:
        self._begin()
        try:
            if self._log.stat().st_size > _LOG_BYTES:
                self._checkpoint()
            for job in jobs:
                try:
                    job.result = job.work(self._db)
                except (Conflict, AlreadyExists) as declined:
                    job.error = declined
            self._db.commit()
        except BaseException:
            self._undone()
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
            timeout,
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
            marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT}"
            db.executescript(f"BEGIN IMMEDIATE; {schema}; {marks}; COMMIT")

    def _is_ours(self) -> bool:
        """False for an empty file. Anything else that is not a store of this format is refused."""
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or version or tables):
            return False
        if application != _APPLICATION:
            raise Refused(f"{self.path} is not an onlinesvc store; name another file")
        if version != FORMAT:
            raise Refused(f"{self.path} has format version {version}; this program reads {FORMAT}")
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
            return Exhausted(f"cannot write to {self.path}: its disk or quota is full ({error})")
        if _code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return Refused(f"{self.path} is not an onlinesvc store, or is damaged: {error}")
        return Unavailable(f"the store {self.path} is unavailable: {error}")


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
