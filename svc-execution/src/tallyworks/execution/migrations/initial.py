"""Sessions, their log and jobs, pull requests, and how agents work in each project."""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None


def upgrade() -> None:
    run_script(OUTBOX_TABLE)
    run_script("""
        CREATE TABLE sessions (
            id          text PRIMARY KEY,
            project_id  text NOT NULL,
            purpose     text NOT NULL,
            last_number bigint NOT NULL DEFAULT 0,
            body        bytea NOT NULL
        );
        CREATE INDEX ON sessions (project_id, id);

        CREATE TABLE events (
            session_id text NOT NULL REFERENCES sessions,
            number     bigint NOT NULL,
            project_id text NOT NULL,
            ticket_id  text NOT NULL,
            type       text NOT NULL,
            -- Names what may happen only once in a session.
            once       text COLLATE "C",
            body       bytea NOT NULL,
            -- The account that caused it, if one did.
            person     text NOT NULL DEFAULT '',
            at         timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (session_id, number)
        );
        CREATE INDEX ON events (session_id, ticket_id, number);
        CREATE INDEX ON events (session_id, number) WHERE ticket_id = '' OR type = 'ticket_reported';
        CREATE UNIQUE INDEX ON events (session_id, once) WHERE once IS NOT NULL;
        CREATE INDEX ON events (project_id, once) WHERE once IS NOT NULL;

        CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'The log is append-only'; END $$;
        -- Only a whole log can go, and only in a transaction that says so.
        CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON events
            WHEN (current_setting('tallyworks.erasing', true) IS DISTINCT FROM 'on')
            EXECUTE FUNCTION refuse_change();

        CREATE TABLE jobs (
            session_id  text REFERENCES sessions,
            -- Empty for the session's own job.
            ticket_id   text,
            -- Rises with each claim. A write under an older one is refused.
            epoch       bigint NOT NULL DEFAULT 0,
            -- Rises with each write by someone other than its worker, and each time that the worker reads.
            wakes       bigint NOT NULL DEFAULT 0,
            -- NULL while it waits for a person, or has ended.
            due_at      timestamptz,
            lease_until timestamptz NOT NULL DEFAULT '-infinity',
            -- The area under whose ceiling it is working.
            area        text NOT NULL DEFAULT '',
            PRIMARY KEY (session_id, ticket_id)
        );
        CREATE INDEX ON jobs (due_at) WHERE due_at IS NOT NULL;

        CREATE TABLE pull_requests (
            project_id text,
            ticket_id  text,
            state      text NOT NULL,
            body       bytea NOT NULL,
            PRIMARY KEY (project_id, ticket_id)
        );

        CREATE TABLE roles (
            workspace_id text,
            account_id   text,
            body         bytea NOT NULL,
            PRIMARY KEY (workspace_id, account_id)
        );

        CREATE TABLE work_settings (
            project_id text PRIMARY KEY,
            body       bytea NOT NULL
        );
    """)
