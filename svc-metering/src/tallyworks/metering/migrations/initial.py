"""Budgets, holds, the ledger and its rollup, with the functions that move money between them.

Whatever changes a budget or a hold first locks the row of the project's own budget.
"""

from tallyworks.core.migrations import OUTBOX_TABLE, run_script

revision = "1"
down_revision = None

BUDGETS = """
-- Every subject that has made a call has a row. It is a budget once it has a limit.
CREATE TABLE budgets (
    project_id   text COLLATE "C",
    subject      text COLLATE "C",
    workspace_id text NOT NULL,
    limit_micros bigint CHECK (limit_micros >= 0),
    spent_micros bigint NOT NULL DEFAULT 0,
    held_micros  bigint NOT NULL DEFAULT 0 CHECK (held_micros >= 0),
    policy       text NOT NULL DEFAULT 'block' CHECK (policy IN ('block', 'allow')),
    time_zone    text,
    renews_at    timestamptz,
    -- `refused` lasts until the budget has more room, and `stopped` only until it admits a call.
    refused      boolean NOT NULL DEFAULT false,
    stopped      boolean NOT NULL DEFAULT false,
    -- The platform chose the limit, and may choose another.
    is_default   boolean NOT NULL DEFAULT false,
    -- For a run that extends its project: how much of the project's limit is there for it.
    lent_micros  bigint,
    -- For a run: the part of its limit that was added after its start.
    added_micros bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, subject),
    CONSTRAINT covers_one_thing CHECK (
        subject = 'project:' || project_id AND limit_micros IS NOT NULL
        OR subject ~ '^(run|area|ticket|gates|round):.' AND time_zone IS NULL
    ),
    CHECK ((time_zone IS NULL) = (renews_at IS NULL))
) WITH (fillfactor = 50);
CREATE INDEX ON budgets (renews_at) WHERE renews_at IS NOT NULL;

CREATE FUNCTION month_start(moment timestamptz, zone text, months_later int) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT (date_trunc('month', moment AT TIME ZONE zone) + make_interval(months => months_later))
        AT TIME ZONE zone
$$;

-- Returns the project's workspace. A month that is over ends here, so no job has to run on time.
CREATE FUNCTION lock_project(project text, moment timestamptz DEFAULT now()) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    own budgets;
BEGIN
    SELECT * INTO own FROM budgets WHERE project_id = project AND subject = 'project:' || project FOR UPDATE;
    IF own.renews_at <= moment THEN
        UPDATE budgets
        SET spent_micros = 0, renews_at = month_start(moment, time_zone, 1)
        WHERE project_id = project AND subject = own.subject;
    END IF;
    RETURN own.workspace_id;
END $$;
"""

NOTICES = """
-- Events that arise inside a statement, on their way to the outbox.
CREATE TABLE notices (
    position   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id text NOT NULL,
    subject    text NOT NULL,
    what       text NOT NULL CHECK (what IN ('70', '90', '100', 'refused', 'raised', 'renewed', 'over_hold'))
);

CREATE FUNCTION notice_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    what text;
BEGIN
    IF NEW.renews_at > OLD.renews_at AND NEW.time_zone = OLD.time_zone THEN
        what := 'renewed';
    ELSIF NEW.limit_micros IS NULL
        OR NEW.limit_micros - NEW.spent_micros > OLD.limit_micros - OLD.spent_micros
        OR NEW.policy = 'allow' AND OLD.policy = 'block' THEN
        what := 'raised';
    ELSIF NEW.refused AND NOT OLD.refused THEN
        what := 'refused';
    END IF;
    IF what IN ('renewed', 'raised') THEN
        NEW.refused := false;
        NEW.stopped := false;
    END IF;
    INSERT INTO notices (project_id, subject, what)
    SELECT NEW.project_id, NEW.subject, what WHERE what IS NOT NULL
    UNION ALL
    SELECT NEW.project_id, NEW.subject, percent::text
    FROM unnest(ARRAY[70, 90, 100]) percent, greatest(1, NEW.limit_micros * percent) mark
    WHERE NEW.limit_micros IS NOT NULL AND OLD.spent_micros * 100 < mark AND mark <= NEW.spent_micros * 100;
    RETURN NEW;
END $$;

CREATE TRIGGER notice_change BEFORE UPDATE ON budgets FOR EACH ROW
WHEN (
    OLD.limit_micros IS NOT NULL AND (
        NEW.spent_micros > OLD.spent_micros AND NEW.spent_micros * 100 >= NEW.limit_micros * 70
        OR NEW.spent_micros < OLD.spent_micros
        OR (NEW.limit_micros, NEW.policy, NEW.renews_at, NEW.refused)
            IS DISTINCT FROM (OLD.limit_micros, OLD.policy, OLD.renews_at, OLD.refused)
    )
) EXECUTE FUNCTION notice_change();
"""

LEDGER = """
CREATE TABLE ledger (
    id                      text COLLATE "C" NOT NULL,
    call_id                 text NOT NULL,
    workspace_id            text NOT NULL,
    project_id              text COLLATE "C" NOT NULL,
    session_id              text NOT NULL,
    ticket_id               text NOT NULL,
    area                    text NOT NULL,
    round_id                text NOT NULL,
    for_gates               boolean NOT NULL,
    actor_kind              text NOT NULL CHECK (actor_kind IN ('user', 'agent', 'system')),
    actor_id                text NOT NULL,
    key_id                  text NOT NULL,
    key_owner_id            text NOT NULL,
    provider                text NOT NULL,
    model                   text NOT NULL,
    served_model            text,
    generation_id           text,
    host                    text CHECK (host <> ''),
    routing                 text,
    settled_at              timestamptz NOT NULL,
    latency_ms              bigint,
    input_tokens            bigint NOT NULL,
    output_tokens           bigint NOT NULL,
    cached_tokens           bigint,
    cache_write_tokens      bigint,
    cache_write_hour_tokens bigint,
    reasoning_tokens        bigint,
    estimated               boolean NOT NULL,
    cost_micros             bigint NOT NULL CHECK (cost_micros >= 0),
    cost_source             text NOT NULL CHECK (cost_source IN ('catalog', 'provider', 'hold', 'unknown')),
    catalog_cost_micros     bigint,
    held_micros             bigint NOT NULL,
    over_hold               boolean NOT NULL,
    error                   text,
    body                    bytea NOT NULL,
    PRIMARY KEY (project_id, id)
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'The ledger is append-only.';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger EXECUTE FUNCTION refuse_change();
"""

ROLLUP = """
-- The ledger summed by UTC day, once for each grain, so every query must name one. A column that a grain
-- leaves out is ''. The narrow grains have as many rows as a report has groups, however many calls there are.
--   detail:  every column, though session_id only for people
--   model:   model
--   project: project_id
--   actor:   actor_kind, actor_id
--   key:     provider, host, key_id, key_owner_id, actor_kind
CREATE TABLE daily_spend (
    workspace_id       text COLLATE "C",
    grain              text COLLATE "C",
    day                date,
    project_id         text COLLATE "C",
    session_id         text COLLATE "C",
    provider           text COLLATE "C",
    model              text COLLATE "C",
    -- The provider's name where there is no hub.
    host               text COLLATE "C",
    actor_kind         text COLLATE "C",
    actor_id           text COLLATE "C",
    key_id             text COLLATE "C",
    key_owner_id       text COLLATE "C",
    calls              bigint NOT NULL,
    estimated_calls    bigint NOT NULL,
    unpriced_calls     bigint NOT NULL,
    cost_micros        bigint NOT NULL,
    input_tokens       bigint NOT NULL,
    output_tokens      bigint NOT NULL,
    cached_tokens      bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens   bigint NOT NULL,
    -- The input of the calls that reported cache reads, and the output of those that reported reasoning.
    cache_known_input_tokens      bigint NOT NULL,
    reasoning_known_output_tokens bigint NOT NULL,
    -- These find a project's day in the ledger, which so needs no index by time.
    first_id text COLLATE "C" NOT NULL,
    last_id  text COLLATE "C" NOT NULL,
    PRIMARY KEY (
        workspace_id, grain, day, project_id, session_id, provider, model, host, actor_kind, actor_id,
        key_id, key_owner_id
    )
) WITH (fillfactor = 70);
CREATE INDEX ON daily_spend (project_id, actor_id, day) WHERE grain = 'detail' AND actor_kind = 'user';

CREATE FUNCTION roll_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO daily_spend AS sums
    SELECT workspace_id, g.grain, (settled_at AT TIME ZONE 'UTC')::date, g.project_id, g.session_id,
        g.provider, g.model, g.host, g.actor_kind, g.actor_id, g.key_id, g.key_owner_id,
        count(*), count(*) FILTER (WHERE estimated), count(*) FILTER (WHERE cost_source = 'unknown'),
        sum(cost_micros), sum(input_tokens), sum(output_tokens),
        coalesce(sum(cached_tokens), 0), coalesce(sum(cache_write_tokens), 0),
        coalesce(sum(least(reasoning_tokens, output_tokens)) FILTER (WHERE reasoning_tokens IS NOT NULL), 0),
        coalesce(sum(input_tokens) FILTER (WHERE cached_tokens IS NOT NULL), 0),
        coalesce(sum(output_tokens) FILTER (WHERE reasoning_tokens IS NOT NULL), 0),
        min(id), max(id)
    FROM added, LATERAL (VALUES
        ('detail', project_id, CASE actor_kind WHEN 'user' THEN session_id ELSE '' END, provider, model,
            coalesce(host, provider), actor_kind, actor_id, key_id, key_owner_id),
        ('model', '', '', '', model, '', '', '', '', ''),
        ('project', project_id, '', '', '', '', '', '', '', ''),
        ('actor', '', '', '', '', '', actor_kind, actor_id, '', ''),
        ('key', '', '', provider, '', coalesce(host, provider), actor_kind, '', key_id, key_owner_id)
    ) g (grain, project_id, session_id, provider, model, host, actor_kind, actor_id, key_id, key_owner_id)
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
    -- Projects share rows here, and one order of locking keeps them from deadlock.
    ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
    ON CONFLICT ON CONSTRAINT daily_spend_pkey DO UPDATE SET
        calls = sums.calls + excluded.calls,
        estimated_calls = sums.estimated_calls + excluded.estimated_calls,
        unpriced_calls = sums.unpriced_calls + excluded.unpriced_calls,
        cost_micros = sums.cost_micros + excluded.cost_micros,
        input_tokens = sums.input_tokens + excluded.input_tokens,
        output_tokens = sums.output_tokens + excluded.output_tokens,
        cached_tokens = sums.cached_tokens + excluded.cached_tokens,
        cache_write_tokens = sums.cache_write_tokens + excluded.cache_write_tokens,
        reasoning_tokens = sums.reasoning_tokens + excluded.reasoning_tokens,
        cache_known_input_tokens = sums.cache_known_input_tokens + excluded.cache_known_input_tokens,
        reasoning_known_output_tokens =
            sums.reasoning_known_output_tokens + excluded.reasoning_known_output_tokens,
        first_id = least(sums.first_id, excluded.first_id),
        last_id = greatest(sums.last_id, excluded.last_id);
    RETURN NULL;
END $$;
CREATE TRIGGER roll_up AFTER INSERT ON ledger REFERENCING NEW TABLE AS added EXECUTE FUNCTION roll_up();
"""

HOLDS = """
CREATE TABLE holds (
    id           text COLLATE "C" PRIMARY KEY,
    workspace_id text NOT NULL,
    project_id   text COLLATE "C" NOT NULL,
    call_id      text COLLATE "C" NOT NULL,
    subjects     text[] COLLATE "C" NOT NULL,
    held_micros  bigint NOT NULL,
    -- The ledger row to write if the lease lapses.
    draft        bytea NOT NULL,
    lease_until  timestamptz NOT NULL,
    series       text COLLATE "C",
    place        bigint,
    UNIQUE (project_id, call_id)
);

-- What calls leave for later ones: answers, counts of input, and reasoning.
CREATE TABLE memos (
    project_id text COLLATE "C",
    key        text COLLATE "C",
    value      bytea NOT NULL,
    expires_at timestamptz NOT NULL,
    -- Of the call that left it, if its id has them.
    series     text COLLATE "C",
    place      bigint,
    PRIMARY KEY (project_id, key)
);
CREATE INDEX ON memos (expires_at);
CREATE INDEX ON memos (series, place) WHERE series IS NOT NULL;

-- Answers each request in turn. One with no amount has no price, and fits only where nothing blocks.
-- `unspent` is the least that a blocking budget has left, and `unheld` the same less what other calls hold.
-- In a tie, a run or a ticket is named before its project.
CREATE FUNCTION hold(project text, requests holds[], lease interval)
RETURNS TABLE (verdict text, unspent bigint, poorest text, marked boolean, unheld bigint, busiest text)
LANGUAGE plpgsql AS $$
DECLARE
    workspace text := lock_project(project);
    request holds;
    known int;
BEGIN
    FOREACH request IN ARRAY requests LOOP
        SELECT count(*),
            min(b.unspent), (array_agg(subject ORDER BY b.unspent, subject DESC))[1],
            (array_agg(stopped ORDER BY b.unspent, subject DESC))[1],
            min(b.unspent - held_micros), (array_agg(subject ORDER BY b.unspent - held_micros))[1],
            CASE
                WHEN workspace IS DISTINCT FROM request.workspace_id THEN 'no_budget'
                WHEN EXISTS (
                    SELECT FROM memos WHERE project_id = project AND key = 'answer:' || request.call_id
                ) OR EXISTS (
                    -- A frozen worker may ask again for an answer that a later one has displaced.
                    SELECT FROM memos WHERE series = request.series AND place > request.place
                ) THEN 'answered'
                WHEN EXISTS (SELECT FROM holds WHERE project_id = project AND call_id = request.call_id)
                    THEN 'running'
            END
        INTO known, unspent, poorest, marked, unheld, busiest, verdict
        FROM budgets, LATERAL (
            SELECT CASE policy WHEN 'block' THEN limit_micros - spent_micros END
        ) b (unspent)
        WHERE project_id = project AND subject = ANY (request.subjects);

        IF verdict IS NULL AND (unheld IS NULL OR request.held_micros <= greatest(0, unheld)) THEN
            verdict := 'held';
            request.held_micros := coalesce(request.held_micros, 0);
            request.lease_until := clock_timestamp() + lease;
            INSERT INTO holds SELECT request.*;
            IF known < cardinality(request.subjects) THEN
                INSERT INTO budgets (project_id, subject, workspace_id)
                SELECT project, unnest(request.subjects[2:]), workspace ON CONFLICT DO NOTHING;
            END IF;
            UPDATE budgets SET held_micros = held_micros + request.held_micros, stopped = false
            WHERE project_id = project AND subject = ANY (request.subjects);
        END IF;
        verdict := coalesce(verdict, 'short');
        RETURN NEXT;
    END LOOP;
END $$;

-- Ends these holds, each at the cost of the entry with its id, or at nothing if it has none.
-- A hold that has already ended books nothing. Returns whether notices wait.
CREATE FUNCTION settle(project text, ids text[], entries ledger[], kept memos[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_project(project);
    WITH ended AS (
        DELETE FROM holds WHERE id = ANY (ids) RETURNING id, subjects, held_micros
    ), booked AS (
        INSERT INTO ledger SELECT * FROM unnest(entries) WHERE id IN (SELECT id FROM ended)
        RETURNING id, cost_micros, over_hold
    ), noticed AS (
        INSERT INTO notices (project_id, subject, what)
        SELECT project, id, 'over_hold' FROM booked WHERE over_hold
    )
    UPDATE budgets SET held_micros = held_micros - change.held, spent_micros = spent_micros + change.cost
    FROM (
        SELECT subject, sum(held_micros) AS held, coalesce(sum(cost_micros), 0) AS cost
        FROM ended LEFT JOIN booked USING (id), unnest(subjects) subject
        GROUP BY subject
    ) change
    WHERE project_id = project AND budgets.subject = change.subject
        AND budgets.subject = ANY (ARRAY(SELECT unnest(subjects) FROM ended));

    IF cardinality(kept) > 0 THEN
        INSERT INTO memos SELECT DISTINCT ON (key) * FROM unnest(kept)
        ON CONFLICT (project_id, key) DO UPDATE SET expires_at = excluded.expires_at;
    END IF;
    RETURN EXISTS (SELECT FROM notices);
END $$;
"""


def upgrade() -> None:
    for script in (OUTBOX_TABLE, BUDGETS, NOTICES, LEDGER, ROLLUP, HOLDS):
        run_script(script)
