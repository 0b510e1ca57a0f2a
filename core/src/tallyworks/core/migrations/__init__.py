"""Runs a service's Alembic history, which lives in its `migrations` folder."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command, op
from alembic.config import Config
from alembic.script.revision import ResolutionError
from alembic.util import CommandError

from tallyworks.core.database import TRANSACTION_LIMITS, Database, caused_by

OUTBOX_TABLE = """
CREATE TABLE outbox (
    position    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          uuid NOT NULL DEFAULT gen_random_uuid(),
    subject     text NOT NULL,
    payload     bytea NOT NULL,
    traceparent text NOT NULL DEFAULT ''
);
"""


class NewerDatabase(Exception):
    def __init__(self, service: str) -> None:
        super().__init__(
            f"A later release has migrated the data of {service}. "
            "Run that release, or restore the backup from before the upgrade."
        )


async def migrate(db: Database) -> None:
    """Upgrades in one transaction. Replicas that start together take turns."""
    async with db.engine.begin() as connection:
        for limit in TRANSACTION_LIMITS:
            await connection.execute(sa.text(f"SET LOCAL {limit} = 0"))
        await connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(db.schema))))
        await connection.execute(sa.schema.CreateSchema(db.schema, if_not_exists=True))
        await connection.run_sync(_upgrade, db.schema)


def _upgrade(connection: sa.Connection, service: str) -> None:
    config = Config(attributes={"connection": connection, "schema": service})
    config.set_main_option("path_separator", "newline")
    folders = {
        "script_location": files(__name__),
        "version_locations": files(f"tallyworks.{service}") / "migrations",
    }
    for option, folder in folders.items():
        config.set_main_option(option, str(folder).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        if caused_by(error, ResolutionError):
            raise NewerDatabase(service) from error
        raise


def run_script(script: str) -> None:
    """For revisions: runs several statements, which a prepared statement cannot hold."""
    adapter = op.get_bind().connection.dbapi_connection
    assert adapter
    adapter.run_async(lambda connection: connection.execute(script))
