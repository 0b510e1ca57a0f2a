"""Each project's repositories, the history of decisions on them, and pull requests on their hosts."""

from tallyworks.core.migrations import run_script

revision = "repositories"
down_revision = "1"


def upgrade() -> None:
    run_script("""
        CREATE TABLE repositories (
            project_id text,
            location   text,
            provenance text NOT NULL,
            state      text NOT NULL,
            body       bytea NOT NULL,
            PRIMARY KEY (project_id, location)
        );

        CREATE FUNCTION refuse_rewriting() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE 'That is recorded for good'; END $$;
        CREATE TRIGGER provenance_is_fixed BEFORE UPDATE ON repositories FOR EACH ROW
            WHEN (OLD.provenance <> NEW.provenance) EXECUTE FUNCTION refuse_rewriting();

        CREATE TABLE repository_events (
            project_id text,
            id         text,
            body       bytea NOT NULL,
            PRIMARY KEY (project_id, id)
        );
        CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON repository_events
            EXECUTE FUNCTION refuse_rewriting();

        CREATE TABLE hosted_pulls (
            project_id text,
            ticket_id  text,
            due_at     timestamptz,
            looked_at  timestamptz NOT NULL,
            changed_at timestamptz NOT NULL,
            body       bytea NOT NULL,
            PRIMARY KEY (project_id, ticket_id)
        );
        CREATE INDEX ON hosted_pulls (due_at) WHERE due_at IS NOT NULL;
    """)
