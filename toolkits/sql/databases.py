"""SQLite and PostgreSQL, each held to reading by the engine itself.

Every query has a connection of its own, so nothing that one sets reaches the next.
"""

import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

Selection = tuple[list[str], Iterable[Sequence[object]]]


class DatabaseError(Exception):
    """A failure in words that the caller can act on."""


class SQLite:
    dialect = "SQLite"
    MAX_VALUE_BYTES = 64 << 20
    DESCRIBING_PRAGMAS = re.compile(r"\w+_(x?info|list)|(data|user|schema)_version|page_\w+")

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def select(self, sql: str, seconds: float) -> Iterator[Selection]:
        deadline = time.monotonic() + seconds
        try:
            with closing(self.connect(seconds)) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.execute("PRAGMA query_only = ON")
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, self.MAX_VALUE_BYTES)
                connection.set_authorizer(self.authorize)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                cursor = connection.execute(sql)
                yield [column[0] for column in cursor.description or []], cursor
        except sqlite3.Error as error:
            if time.monotonic() > deadline:
                raise DatabaseError(f"the query was stopped after {seconds:g} s") from error
            raise DatabaseError(str(error)) from error

    def connect(self, seconds: float) -> sqlite3.Connection:
        try:
            with self.path.open("rb") as file:
                uses_wal = file.read(20)[18:] == b"\2\2"
        except OSError as error:
            raise DatabaseError(
                f"cannot read {self.path}: {error.strerror}. DATABASE_URL must name a file "
                "in a folder that the toolkit's `sandbox.read` lists."
            ) from error
        # Reading a WAL database that nobody has open would otherwise make files beside it.
        at_rest = uses_wal and not Path(f"{self.path}-wal").exists()
        address = f"{self.path.as_uri()}?mode=ro&immutable={at_rest:d}"
        return sqlite3.connect(address, uri=True, timeout=seconds)

    def authorize(self, action: int, name: str | None, *_: str | None) -> int:
        """A read-only connection can still ATTACH, or VACUUM INTO, a new file."""
        if action == sqlite3.SQLITE_PRAGMA:
            allowed = self.DESCRIBING_PRAGMAS.fullmatch((name or "").lower()) is not None
        else:
            allowed = action != sqlite3.SQLITE_ATTACH
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    def schema_query(self, table: str | None) -> str:
        only = "" if table is None else f"AND t.name = {text_literal(table)} COLLATE NOCASE"
        return f"""
            SELECT t.name, trim(c.name || ' ' || c.type)
                || iif(c.pk, ' PRIMARY KEY', '') || iif(c."notnull", ' NOT NULL', '')
                || coalesce(' REFERENCES ' || k."table" || coalesce('(' || k."to" || ')', ''), '')
            FROM sqlite_master t JOIN pragma_table_info(t.name) c
            LEFT JOIN pragma_foreign_key_list(t.name) k ON k."from" = c.name
            WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*' {only}
            ORDER BY t.name, c.cid"""


class PostgreSQL:
    dialect = "PostgreSQL"

    def __init__(self, url: str) -> None:
        self.url = url

    @contextmanager
    def select(self, sql: str, seconds: float) -> Iterator[Selection]:
        import psycopg  # Slow to load, and of no use to SQLite.

        try:
            # `closing`, since the connection's own `with` would commit.
            with closing(psycopg.connect(self.url, connect_timeout=10)) as connection:
                connection.read_only = True
                connection.execute(f"SET LOCAL statement_timeout = {int(seconds * 1000)}")
                connection.execute("SET LOCAL standard_conforming_strings = on")
                if re.match(r"\s*(explain|show)\b", sql, re.IGNORECASE):
                    # A binary result needs the extended protocol, which takes only one statement.
                    plan = connection.execute(sql.encode(), binary=True)
                    yield [column.name for column in plan.description or []], plan
                    return
                # A cursor takes only a query, so COPY and DO are out, and it is read in batches.
                with connection.cursor("result") as cursor:
                    cursor.itersize = 1001
                    cursor.execute(sql.encode())
                    yield [column.name for column in cursor.description or []], cursor
        except psycopg.errors.QueryCanceled as error:
            raise DatabaseError(f"the query was stopped after {seconds:g} s") from error
        except psycopg.errors.SyntaxError as error:
            message = error.diag.message_primary
            raise DatabaseError(f"{message} (only one SELECT, EXPLAIN or SHOW is run)") from error
        except psycopg.Error as error:
            message = error.diag.message_primary or str(error)
            raise DatabaseError(message.replace(self.url, "DATABASE_URL")) from error

    def schema_query(self, table: str | None) -> str:
        only = "" if table is None else f"AND t.oid = to_regclass({text_literal(table)})"
        return f"""
            SELECT t.oid::regclass::text, part.definition
            FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace, LATERAL (
                SELECT attnum, quote_ident(attname) || ' ' || format_type(atttypid, atttypmod)
                    || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END
                FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
                UNION ALL
                SELECT NULL, pg_get_constraintdef(oid)
                FROM pg_constraint WHERE conrelid = t.oid AND contype IN ('p', 'f', 'u')
            ) part (place, definition)
            WHERE t.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT t.relispartition
                AND n.nspname !~ '^(pg_|information_schema$)' {only}
            ORDER BY 1, part.place, 2"""


Database = SQLite | PostgreSQL


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def open_database(url: str) -> Database:
    """Takes the spellings of libpq, SQLAlchemy, sqlx and Prisma, or a bare path."""
    if postgres := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://([^?]*)\??(.*)", url):
        options = [pair for pair in postgres[2].split("&") if not pair.startswith("schema=")]
        return PostgreSQL(f"postgresql://{postgres[1]}?{'&'.join(options)}".removesuffix("?"))
    if sqlite := re.fullmatch(r"(?:sqlite3?(?:\+\w+)?|file):(?://)?([^?]+).*", url):
        # After three slashes comes a relative path for SQLAlchemy, an absolute one for the rest.
        relative = Path(sqlite[1].removeprefix("/"))
        return SQLite((relative if relative.exists() else Path(sqlite[1])).resolve())
    if url and "://" not in url:
        return SQLite(Path(url).expanduser().resolve())
    raise DatabaseError(
        f"DATABASE_URL {'names another kind of database' if url else 'is not set'}: "
        "give it as postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"
    )
