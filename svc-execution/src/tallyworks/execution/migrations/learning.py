"""Instructions, the learning agents' rounds, profiles, and each workspace's tool router."""

from tallyworks.core.migrations import run_script

revision = "learning"
down_revision = "repositories"


def upgrade() -> None:
    run_script("""
        CREATE TABLE instructions (
            id       text PRIMARY KEY,
            owner_id text NOT NULL,
            name     text NOT NULL,
            body     bytea NOT NULL
        );
        CREATE INDEX ON instructions (owner_id, name, id);

        CREATE TABLE rounds (
            id         text PRIMARY KEY,
            project_id text NOT NULL,
            subject    text NOT NULL,
            created_at timestamptz NOT NULL,
            body       bytea NOT NULL
        );
        CREATE INDEX ON rounds (project_id, subject, id);

        CREATE TABLE profiles (
            workspace_id text,
            account_id   text,
            project_id   text,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, account_id, project_id)
        );

        CREATE TABLE routers (
            workspace_id text PRIMARY KEY,
            body         bytea NOT NULL
        );

        -- How much of each log the learning agents have been told of.
        ALTER TABLE sessions ADD COLUMN swept_number bigint NOT NULL DEFAULT 0;
        CREATE INDEX ON events (project_id, person, at) WHERE person <> '';
        CREATE INDEX ON events (project_id, at) WHERE type IN (
            'handoff_offered', 'handoff_settled', 'run_rested', 'session_closed', 'hypothesis',
            'hypothesis_decided', 'profile_updated', 'instructions_changed'
        );
    """)
