"""Providers, keys, models, prices and bindings."""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None


def upgrade() -> None:
    run_script(OUTBOX_TABLE)
    # `home` is the workspace that added a row's provider, and empty for a built-in provider.
    run_script("""
        CREATE TABLE providers (
            workspace_id text NOT NULL,
            name         text NOT NULL,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, name)
        );
        CREATE TABLE keys (
            owner_id text NOT NULL,
            home     text NOT NULL,
            provider text NOT NULL,
            body     bytea NOT NULL,
            PRIMARY KEY (owner_id, home, provider)
        );
        CREATE TABLE entries (
            home   text NOT NULL,
            id     text COLLATE "C" NOT NULL,
            public boolean NOT NULL,
            body   bytea NOT NULL,
            PRIMARY KEY (home, id)
        );
        CREATE INDEX ON entries (id);
        CREATE TABLE curations (
            workspace_id text NOT NULL,
            home         text NOT NULL,
            id           text COLLATE "C" NOT NULL,
            active       boolean NOT NULL,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, home, id),
            FOREIGN KEY (home, id) REFERENCES entries
        );
        CREATE TABLE price_changes (
            id           text PRIMARY KEY,
            workspace_id text NOT NULL,
            home         text NOT NULL,
            model        text NOT NULL,
            body         bytea NOT NULL
        );
        CREATE INDEX ON price_changes (model, id);
        CREATE TABLE bindings (
            workspace_id text NOT NULL,
            project_id   text NOT NULL,
            level        text NOT NULL,
            subject      text NOT NULL,
            model        text NOT NULL,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, project_id, level, subject),
            CHECK ((project_id = '') = (level IN ('workspace', 'embedding'))),
            CHECK ((subject <> '') = (level IN ('session', 'agent', 'area')))
        );
        CREATE TABLE schedule (last_sync_at timestamptz NOT NULL);
        INSERT INTO schedule VALUES ('epoch');
    """)
