"""Projects and tasks."""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None


def upgrade() -> None:
    run_script(OUTBOX_TABLE)
    run_script("""
        CREATE TABLE projects (
            id           text PRIMARY KEY,
            workspace_id text NOT NULL,
            name         text NOT NULL,
            repository   text NOT NULL,
            body         bytea NOT NULL
        );
        CREATE UNIQUE INDEX ON projects (workspace_id, lower(name));
    """)
