"""Webhooks and their deliveries."""

from tallyworks.core.migrations import run_script

revision = "2"
down_revision = "1"


def upgrade() -> None:
    run_script("""
        CREATE TABLE webhooks (
            id         text PRIMARY KEY,
            project_id text NOT NULL,
            created_at timestamptz NOT NULL,
            body       bytea NOT NULL
        );
        CREATE INDEX ON webhooks (project_id, id);
        CREATE TABLE deliveries (
            webhook_id      text REFERENCES webhooks ON DELETE CASCADE,
            id              text,
            event_at        timestamptz NOT NULL,
            attempts        bigint NOT NULL,
            next_attempt_at timestamptz,
            body            bytea NOT NULL,
            PRIMARY KEY (webhook_id, id)
        );
        CREATE INDEX ON deliveries (webhook_id, event_at);
        CREATE INDEX ON deliveries (next_attempt_at) WHERE next_attempt_at IS NOT NULL;
    """)
