"""Read-only SQL on the SQLite or PostgreSQL database that DATABASE_URL names."""

import json
import math
import os
import sys
from typing import Annotated

from databases import Database, DatabaseError, open_database
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from pydantic import BaseModel, Field, JsonValue

MAX_ROWS = 1000
MAX_VALUE_CHARS = 10_000
MAX_RESULT_CHARS = 200_000
MAX_SCHEMA_ROWS = 5000
READ_ONLY = {"readOnlyHint": True, "openWorldHint": False}


class Result(BaseModel):
    columns: list[str]
    rows: list[list[JsonValue]]
    truncated: bool = Field(description="There are more rows than these")


class Schema(BaseModel):
    dialect: str
    tables: dict[str, list[str]] = Field(description="The columns and keys of each table")
    truncated: bool = Field(description="There is more; ask for one table")


def plain(value: object) -> JsonValue:
    """A value that JSON can carry, at a length that an agent can."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, bytes):
        text = "\\x" + value.hex()
    elif isinstance(value, list | dict):
        text = json.dumps(value, default=str, ensure_ascii=False)
    else:
        text = str(value)
    if len(text) > MAX_VALUE_CHARS:
        return f"{text[:MAX_VALUE_CHARS]}… ({len(text)} characters in all)"
    return text


def run(database: Database, sql: str, limit: int, seconds: float) -> Result:
    try:
        with database.select(sql, seconds) as (columns, rows):
            kept: list[list[JsonValue]] = []
            size = 0
            for row in rows:
                if len(kept) == limit or size > MAX_RESULT_CHARS:
                    return Result(columns=columns, rows=kept, truncated=True)
                kept.append([plain(value) for value in row])
                size += len(str(kept[-1]))
            return Result(columns=columns, rows=kept, truncated=False)
    except DatabaseError as error:
        raise ToolError(str(error)) from None


def build_server(database: Database) -> FastMCP:
    server = FastMCP(
        "sql",
        instructions=f"Reads a {database.dialect} database. Look at `schema` before a `query`.",
    )

    @server.tool(annotations=READ_ONLY)
    def query(
        sql: Annotated[str, Field(description="One SELECT or EXPLAIN statement")],
        limit: Annotated[int, Field(ge=1, le=MAX_ROWS, description="The most rows")] = 100,
        timeout: Annotated[float, Field(ge=0.1, le=120, description="In seconds")] = 15,
    ) -> Result:
        """Run one read-only SQL query on the database and return its rows."""
        return run(database, sql, limit, timeout)

    @server.tool(annotations=READ_ONLY)
    def schema(
        table: Annotated[str | None, Field(description="Only this table or view")] = None,
    ) -> Schema:
        """List the database's tables and views, with their columns, types and keys."""
        found = run(database, database.schema_query(table), MAX_SCHEMA_ROWS, 15)
        if table is not None and not found.rows:
            raise ToolError(f"there is no table or view named {table!r}")
        tables: dict[str, list[str]] = {}
        for name, definition in found.rows:
            tables.setdefault(str(name), []).append(str(definition))
        return Schema(dialect=database.dialect, tables=tables, truncated=found.truncated)

    return server


if __name__ == "__main__":
    try:
        mcp = build_server(open_database(os.environ.get("DATABASE_URL", "")))
    except DatabaseError as error:
        sys.exit(str(error))
    mcp.run(show_banner=False)
