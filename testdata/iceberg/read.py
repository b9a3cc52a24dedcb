"""Runs SQL on Iceberg tables in one engine: a line of JSON comes in for each statement, and one goes out."""

import datetime
import glob
import json
import os
import re
import sys
from collections.abc import Callable, Sequence

Rows = Sequence[Sequence[object]]
Engine = Callable[[str, str, str], Rows]

TABLE = re.compile(r"(?<=FROM )(\w+)\.(\w+)")
ENDPOINT = os.environ.get("AWS_ENDPOINT_URL", "")


def duckdb_engine() -> Engine:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        db.install_extension(glob.glob(f"{sys.prefix}/**/{name}.duckdb_extension", recursive=True)[0])
        db.load_extension(name)
    if ENDPOINT:
        db.execute(
            "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
            [os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"], ENDPOINT.removeprefix("http://")],
        )

    def run(location: str, catalog: str, sql: str) -> Rows:
        if not catalog:
            return db.execute(TABLE.sub(rf"iceberg_scan('{location}/\1/\2')", sql)).fetchall()
        db.execute(f"ATTACH OR REPLACE '' AS lake (TYPE iceberg, ENDPOINT '{catalog}', AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')")
        return db.execute(TABLE.sub(r"lake.\1.\2", sql)).fetchall()

    return run


def pyiceberg_engine() -> Engine:
    """PyIceberg reads all the statement's tables as of the latest cut that each has, and DuckDB runs it on the result."""
    import duckdb
    from pyiceberg.catalog.rest import RestCatalog
    from pyiceberg.table import StaticTable, Table

    store = {"s3.endpoint": ENDPOINT, "s3.region": "us-east-1"} if ENDPOINT else {}

    def cuts(table: Table) -> dict[int, int]:
        in_order = sorted(table.snapshots(), key=lambda s: s.sequence_number)
        return {int(s.summary["millrace.cut"]): s.snapshot_id for s in in_order if s.summary["millrace.cut"]}

    def run(location: str, catalog: str, sql: str) -> Rows:
        def load(schema: str, name: str) -> Table:
            if catalog:
                return RestCatalog("lake", uri=catalog, **store, **{"py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}).load_table((schema, name))
            return StaticTable.from_metadata(f"{location}/{schema}/{name}", store)

        tables, db = {f"{schema}_{name}": load(schema, name) for schema, name in TABLE.findall(sql)}, duckdb.connect()
        for name, table in tables.items():
            snapshot = None
            if len(tables) > 1:
                common = min(max(cuts(other)) for other in tables.values())
                snapshot = cuts(table)[max(cut for cut in cuts(table) if cut <= common)]
            db.register(name, table.scan(snapshot_id=snapshot).to_arrow())
        return db.execute(TABLE.sub(r"\1_\2", sql)).fetchall()

    return run


def clickhouse_engine() -> Engine:
    import chdb

    os.chdir("/")  # it reads no file outside its working directory

    def run(location: str, _: str, sql: str) -> Rows:
        source = rf"icebergLocal('{location}/\1/\2/')"
        if location.startswith("s3://"):
            source = rf"icebergS3('{ENDPOINT}/{location[5:]}/\1/\2/', '{os.environ['AWS_ACCESS_KEY_ID']}', '{os.environ['AWS_SECRET_ACCESS_KEY']}')"
        lines = str(chdb.query(TABLE.sub(source, sql), "JSONCompactStringsEachRow")).splitlines()
        return [[None if value == "\u1d3a\u1d41\u1d38\u1d38" else value for value in json.loads(line)] for line in lines]

    return run


def spark_engine() -> Engine:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[*]").config(map={
        "spark.driver.extraClassPath": f"{sys.prefix}/jars/*",
        "spark.driver.memory": "4g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    }).getOrCreate()
    catalogs: dict[str, str] = {}

    def run(location: str, _: str, sql: str) -> Rows:
        name = catalogs.setdefault(location, f"lake{len(catalogs)}")
        for key, value in {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": location, ".cache-enabled": "false"}.items():
            spark.conf.set(f"spark.sql.catalog.{name}{key}", value)
        spark.sql(f"USE {name}")
        return spark.sql(sql).collect()

    return run


def text(value: object) -> str:
    match value:
        case None:
            return "<NULL>"
        case bool():
            return str(value).lower()
        case bytes() | bytearray():
            return value.hex()
        case datetime.datetime():
            return value.replace(tzinfo=None).isoformat(" ", "microseconds")
    return str(value)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some engines print
    run = {"duckdb": duckdb_engine, "pyiceberg": pyiceberg_engine, "clickhouse": clickhouse_engine, "spark": spark_engine}[sys.argv[1]]()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = json.dumps({"rows": [[text(value) for value in row] for row in run(request["location"], request["catalog"], request["sql"])]})
        except Exception as error:
            reply = json.dumps({"error": f"{type(error).__name__}: {str(error)[:2000]}"})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
