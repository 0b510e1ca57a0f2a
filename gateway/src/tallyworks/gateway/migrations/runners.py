"""Runners' permits, and the record of terminals."""

from tallyworks.core.migrations import run_script

revision = "3"
down_revision = "2"


def upgrade() -> None:
    run_script("""
        CREATE TABLE runner_permits (
            digest        bytea PRIMARY KEY,
            credential_id text NOT NULL REFERENCES credentials ON DELETE CASCADE,
            expires_at    timestamptz NOT NULL,
            body          bytea NOT NULL
        );
        CREATE INDEX ON runner_permits (credential_id);

        -- Signed statements that have been exchanged for a permit.
        CREATE TABLE used_statements (
            digest  bytea PRIMARY KEY,
            used_at timestamptz NOT NULL DEFAULT now()
        );

        CREATE TABLE terminal_sessions (
            id         text PRIMARY KEY,
            project_id text NOT NULL,
            body       bytea NOT NULL
        );
        CREATE INDEX ON terminal_sessions (project_id, id);
    """)
