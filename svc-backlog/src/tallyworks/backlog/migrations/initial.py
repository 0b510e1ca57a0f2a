"""Projects, what is planned in them, and the replies that a repeated request gets."""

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

        CREATE TABLE tickets (
            id              text PRIMARY KEY,
            project_id      text NOT NULL REFERENCES projects,
            key             text NOT NULL,
            title           text NOT NULL,
            kind            text NOT NULL,
            path            text NOT NULL,
            story_id        text NOT NULL,
            module          text NOT NULL,
            first_in_module boolean NOT NULL,
            depends_on      text[] NOT NULL,
            archived        boolean NOT NULL,
            state           text NOT NULL CHECK (state IN ('to_do', 'in_progress', 'in_review', 'done')),
            run_id          text NOT NULL,
            branch          text NOT NULL,
            commit          text NOT NULL,
            started_at      timestamptz,
            merged_at       timestamptz,
            body            bytea NOT NULL,
            UNIQUE (project_id, key)
        );
        CREATE INDEX ON tickets (project_id, id);
        CREATE INDEX ON tickets (run_id);
        CREATE INDEX ON tickets (story_id);
        CREATE INDEX ON tickets (project_id, lower(key));
        CREATE INDEX ON tickets (project_id, module, state, id);
        CREATE INDEX ON tickets (project_id) WHERE first_in_module;
        CREATE INDEX ON tickets (project_id) WHERE run_id <> '' AND state <> 'done';

        CREATE TABLE claimers (
            project_id text REFERENCES projects,
            run_id     text,
            PRIMARY KEY (project_id, run_id)
        );

        CREATE TABLE rules (
            id           text PRIMARY KEY,
            project_id   text NOT NULL REFERENCES projects,
            key          text NOT NULL,
            title        text NOT NULL,
            folded_title text NOT NULL,
            body         bytea NOT NULL,
            UNIQUE (project_id, key)
        );
        CREATE INDEX ON rules (project_id, id);
        CREATE INDEX ON rules USING hash (folded_title);

        CREATE TABLE stories (
            id           text PRIMARY KEY,
            project_id   text NOT NULL REFERENCES projects,
            key          text NOT NULL,
            title        text NOT NULL,
            folded_title text NOT NULL,
            epic         text NOT NULL,
            folded_epic  text NOT NULL,
            rule_keys    text[] NOT NULL,
            modules      text[] NOT NULL,
            state        text NOT NULL CHECK (state IN ('draft', 'ready', 'in_progress', 'done')),
            proposed     boolean NOT NULL,
            archived     boolean NOT NULL,
            body         bytea NOT NULL,
            UNIQUE (project_id, key)
        );
        CREATE INDEX ON stories (project_id, id);
        CREATE INDEX ON stories (project_id) WHERE proposed AND NOT archived;
        CREATE INDEX ON stories USING hash (folded_title);
        CREATE INDEX ON stories USING hash (folded_epic);

        CREATE TABLE versions (
            id         text PRIMARY KEY,
            project_id text NOT NULL REFERENCES projects,
            artifact   text COLLATE "C" NOT NULL,
            number     bigint NOT NULL,
            body       bytea NOT NULL,
            UNIQUE (project_id, artifact, number)
        );

        CREATE TABLE counters (
            project_id text REFERENCES projects,
            name       text,
            last       bigint NOT NULL,
            PRIMARY KEY (project_id, name)
        );

        CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
        CREATE TABLE title_vectors (
            project_id text,
            model      text,
            title      text,
            vector     vector NOT NULL,
            PRIMARY KEY (project_id, model, title)
        );

        CREATE TABLE questions (
            id          text PRIMARY KEY,
            project_id  text NOT NULL REFERENCES projects,
            key         text NOT NULL,
            form_id     text NOT NULL,
            folded_text text NOT NULL,
            affects     text[] NOT NULL,
            answer      text,
            body        bytea NOT NULL,
            UNIQUE (project_id, key)
        );
        CREATE INDEX ON questions (project_id, id);
        CREATE INDEX ON questions (project_id) WHERE answer IS NULL;

        CREATE TABLE replies (
            request_id text PRIMARY KEY,
            reply      bytea NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now()
        );
    """)
