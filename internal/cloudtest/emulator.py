"""Usage: emulator.py FOLDER [HOST:PORT]

Serves local-bigquery with its data in a folder, and prints the port.

With no address it takes a free port on loopback, and belongs to the process that started it. Each line of
its standard input has it remove all data. At the end of that input it removes the folder and exits.
"""

import importlib.resources
import logging
import os
import pathlib
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable

import duckdb
import uvicorn
from fastapi import Request, Response

sys.modules["pandas"] = None  # it is not installed, and DuckDB would search the disk for it at every parameter
folder = pathlib.Path(sys.argv[1])
connect = duckdb.connect


def connect_offline(config: dict[str, str] | None = None) -> duckdb.DuckDBPyConnection:
    """Connects so that an extension is either installed already, or an error."""
    nowhere = str(folder / "no-repository")
    connection = connect(
        config={
            "extension_directory": str(folder / "extensions"),
            "autoinstall_known_extensions": "false",
            "autoinstall_extension_repository": nowhere,
            "custom_extension_repository": nowhere,
            "threads": "1",  # the tables are small, and threads that wait for each other spin
        }
    )
    for name, value in (config or {}).items():  # a time zone can be set only once ICU is loaded
        connection.execute(f"SET GLOBAL {name} = ?", [value])
    return connection


duckdb.connect = connect_offline
with connect_offline() as installer:
    for name in ("ducklake", "spatial"):
        package = importlib.resources.files(f"duckdb_extension_{name}")
        installer.install_extension(str(package / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"))

from local_bigquery import app  # noqa: E402
from local_bigquery.catalog import tables  # noqa: E402
from local_bigquery.engine import database  # noqa: E402
from local_bigquery.jobs import merge, runner  # noqa: E402
from local_bigquery.settings import settings  # noqa: E402


def attach(connection: duckdb.DuckDBPyConnection, project: str) -> None:
    """Keeps a project in a plain DuckDB file. The emulator's DuckLake adds time travel, which Millrace does not use, and is much slower."""
    connection.execute(f"ATTACH IF NOT EXISTS '{settings.data_dir / project}.project' AS {database.quote(project)}")
    database._attached.add(project)


database._attach, database.projects = attach, lambda: sorted(database._attached)


class MergeCursor:
    """The emulator begins a transaction for each MERGE. Within a script's own, that would abort it."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self.cursor = cursor

    def transaction(self) -> list[tuple[int]]:
        return self.cursor.execute("SELECT current_transaction_id()").fetchall()

    def execute(self, sql: str, parameters: dict[str, object] | None = None) -> duckdb.DuckDBPyConnection:
        if sql == "BEGIN" and self.transaction() == self.transaction():
            raise duckdb.TransactionException("a transaction is open")
        return self.cursor.execute(sql, parameters)


run_merge = merge.run
merge.run = lambda cursor, tree, context: run_merge(MergeCursor(cursor), tree, context)

turn = threading.RLock()


def alone[**P, R](work: Callable[P, R]) -> Callable[P, R]:
    """Two transactions that BigQuery runs side by side can fail each other here, and so can two creations of a table."""

    def in_turn(*args: P.args, **kwargs: P.kwargs) -> R:
        with turn:
            return work(*args, **kwargs)

    return in_turn


runner._query, tables.create = alone(runner._query), alone(tables.create)


@app.middleware("http")
async def resumable_uploads(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Google's Go client sends chunks with POST, and asks for 200 in place of 308. The emulator knows neither."""
    if "upload_id" in request.query_params:
        request.scope["method"] = "PUT"
    response = await call_next(request)
    if response.status_code == 308:
        response.status_code, response.headers["X-Http-Status-Code-Override"] = 200, "308"
    return response


def empty() -> None:
    with turn, database.cursor() as cursor:
        datasets = "SELECT database_name, schema_name FROM duckdb_schemas() WHERE list_contains(?, database_name) AND NOT internal"
        for dataset in cursor.execute(datasets, [database.projects()]).fetchall():
            if dataset != (settings.default_project_id, settings.default_dataset_id):
                cursor.execute(f"DROP SCHEMA {database.quote(*dataset)} CASCADE")
        cursor.execute("DROP SCHEMA emulator._results CASCADE; CREATE SCHEMA emulator._results")
        for table in ("jobs", "iam_policies", *database.RESOURCES):
            cursor.execute(f"DELETE FROM emulator.{table}")


def obey_parent() -> None:
    """A failure to empty ends the process too. That can happen if a killed client has left a job running."""
    try:
        for _ in sys.stdin:
            empty()
            print("emptied", flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


settings.data_dir = folder / "data"
logging.getLogger("sqlglot").setLevel(logging.ERROR)
host, port = (sys.argv[2:] or ["127.0.0.1:0"])[0].split(":")
listener = socket.create_server((host, int(port)))
print(listener.getsockname()[1], flush=True)
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
if sys.argv[2:]:
    server.run([listener])
else:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and may still need the emulator
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    obey_parent()
