"""Sandboxes, the journal of commands, and runners."""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None


def upgrade() -> None:
    run_script(OUTBOX_TABLE)
    run_script("""
        CREATE TABLE sandboxes (
            id         text PRIMARY KEY,
            project_id text NOT NULL,
            body       bytea NOT NULL
        );
        CREATE INDEX ON sandboxes (project_id);

        -- No foreign key: an exec id stays used after a project's own sandbox is removed.
        CREATE TABLE execs (
            sandbox_id text NOT NULL,
            exec_id    text NOT NULL,
            started_at timestamptz NOT NULL DEFAULT now(),
            result     bytea,
            PRIMARY KEY (sandbox_id, exec_id)
        );
        CREATE INDEX ON execs (started_at);

        CREATE TABLE runners (
            project_id text PRIMARY KEY,
            body       bytea NOT NULL
        );
    """)
