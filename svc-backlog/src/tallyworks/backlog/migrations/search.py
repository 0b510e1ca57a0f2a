"""The search index, and the votes on its results."""

from tallyworks.core.migrations import run_script

revision = "search"
down_revision = "1"


def upgrade() -> None:
    run_script("""
        CREATE TABLE sources (
            project_id text REFERENCES projects,
            name       text,
            kind       integer NOT NULL,
            version    text NOT NULL,
            passages   integer NOT NULL,
            PRIMARY KEY (project_id, name)
        );

        CREATE TABLE passages (
            id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            project_id text NOT NULL,
            source     text NOT NULL,
            -- Of the heading and the text.
            digest     bytea NOT NULL,
            position   integer NOT NULL,
            heading    text NOT NULL,
            text       text NOT NULL,
            -- The project is a word too, so that one index finds both. No text gives a word with a space.
            words      tsvector GENERATED ALWAYS AS (
                setweight(to_tsvector('english', heading), 'C') || to_tsvector('english', text)
                || array_to_tsvector(ARRAY['in ' || project_id])
            ) STORED,
            -- Empty until it has been embedded.
            model      text NOT NULL DEFAULT '',
            embedding  vector,
            -- The embedding's signs. Comparing these first is quick at any number of dimensions.
            sketch     bit varying,
            UNIQUE (project_id, source, digest),
            FOREIGN KEY (project_id, source) REFERENCES sources ON DELETE CASCADE
        );
        CREATE INDEX ON passages USING gin (words);
        CREATE INDEX ON passages (project_id, model) INCLUDE (id, sketch);

        CREATE TABLE results (
            id         text PRIMARY KEY,
            project_id text NOT NULL REFERENCES projects,
            digest     bytea NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now()
        );

        CREATE TABLE votes (
            project_id text REFERENCES projects,
            digest     bytea,
            result_id  text,
            actor      text,
            helpful    boolean NOT NULL,
            PRIMARY KEY (project_id, digest, result_id, actor)
        );
    """)
