"""Accounts, workspaces, memberships and credentials."""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None


def upgrade() -> None:
    run_script(OUTBOX_TABLE)
    run_script("""
        CREATE TABLE accounts (
            id   text PRIMARY KEY,
            name text NOT NULL,
            body bytea NOT NULL
        );
        CREATE UNIQUE INDEX ON accounts (lower(name));
        CREATE TABLE identities (
            host       text,
            subject    text,
            account_id text NOT NULL,
            body       bytea NOT NULL,
            PRIMARY KEY (host, subject)
        );
        CREATE INDEX ON identities (account_id);
        CREATE TABLE password_tries (
            name  text PRIMARY KEY,
            tries int NOT NULL,
            since timestamptz NOT NULL
        );
        CREATE TABLE workspaces (
            id   text PRIMARY KEY,
            body bytea NOT NULL
        );
        CREATE TABLE memberships (
            workspace_id text REFERENCES workspaces,
            account_id   text REFERENCES accounts,
            project_id   text,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, account_id, project_id)
        );
        CREATE INDEX ON memberships (account_id);
        CREATE TABLE credentials (
            id           text PRIMARY KEY,
            kind         text NOT NULL,
            digest       bytea NOT NULL UNIQUE,
            account_id   text NOT NULL REFERENCES accounts,
            workspace_id text NOT NULL REFERENCES workspaces,
            project_id   text NOT NULL,
            expires_at   timestamptz,
            body         bytea NOT NULL
        );
        CREATE INDEX ON credentials (workspace_id, project_id, id);
        CREATE INDEX ON credentials (account_id, id);
    """)
