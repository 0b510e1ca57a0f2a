"""Projects, tasks, questions, and the replies that a repeated request gets."""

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

        CREATE TABLE tasks (
            id         text PRIMARY KEY,
            project_id text NOT NULL REFERENCES projects,
            key        text NOT NULL,
            title      text NOT NULL,
            branch     text NOT NULL,
            state      text NOT NULL CHECK (state IN ('to_do', 'in_progress', 'in_review', 'done')),
            session_id text NOT NULL,
            body       bytea NOT NULL,
            UNIQUE (project_id, key)
        );
        CREATE INDEX ON tasks (project_id, id);
        CREATE INDEX ON tasks (session_id);

        CREATE TABLE questions (
            id         text PRIMARY KEY,
            project_id text NOT NULL REFERENCES projects,
            task_id    text NOT NULL REFERENCES tasks,
            answer     text,
            body       bytea NOT NULL
        );
        CREATE INDEX ON questions (project_id, id);

        CREATE TABLE replies (
            request_id text PRIMARY KEY,
            reply      bytea NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now()
        );
    """)
