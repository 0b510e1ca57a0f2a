"""What was spent."""

import shutil
import sys
import tempfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import actors, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import ProjectOrWorkspace
from tallyworks.cli.output import Json, Problem
from tallyworks.core.money import format_usd, parse_usd

app = typer.Typer()

SPEND = """
    cost_usd: costUsd calls estimated_calls: estimatedCalls unpriced_calls: unpricedCalls
    input_tokens: inputTokens output_tokens: outputTokens cached_tokens: cachedTokens
    cache_write_tokens: cacheWriteTokens reasoning_tokens: reasoningTokens
    cache_share: cacheShare reasoning_share: reasoningShare
"""
CALLS = """query($projectId: ID!, $since: Date, $until: Date, $after: String) {
    calls(projectId: $projectId, since: $since, until: $until, first: 200, after: $after) {
        nodes {
            id settled_at: settledAt actor_kind: actorKind actor_id: actorId provider model
            cost_usd: costUsd input_tokens: inputTokens output_tokens: outputTokens
            cached_tokens: cachedTokens cache_write_tokens: cacheWriteTokens estimated
        }
        pageInfo { endCursor }
    }
}"""
ACTOR = "name actor_kind: actorKind actor_id: actorId"
# The fields that tell a dimension's rows apart.
GROUPS = {
    "model": "model",
    "provider": "provider",
    "host": "provider host",
    "project": "name project_id: projectId",
    "actor": ACTOR,
    "person": ACTOR,
    "agent": ACTOR,
    "day": "day",
    "key": "month provider name actor_kind: actorKind key_deleted: keyDeleted key_id: keyId",
    "session": "session_id: sessionId",
}
KINDS = {"USER": "person", "AGENT": "agent", "SYSTEM": "system"}

Dimension = Literal[
    "model", "provider", "host", "project", "actor", "person", "agent", "day", "key", "session"
]
Selection = dict[str, str | None]


def _day(text: str) -> str:
    try:
        return str(date.fromisoformat(text.strip()))
    except ValueError:
        raise typer.BadParameter("Write a day like 2026-07-31.") from None


def period(
    today: date, since: str | None, until: str | None, days: int | None, month: str | None
) -> Selection:
    if sum(given is not None for given in (since or until, days, month)) > 1:
        raise Problem("Give the period in one way: --since and --until, --days, or --month.")
    if since and until and until < since:
        raise Problem(f"The period ends on {until}, before it begins on {since}.")
    if days:
        since = str(today - timedelta(days - 1))
    if month is not None:
        try:
            first = date.fromisoformat(f"{month}-01")
            last = (first + timedelta(31)).replace(day=1) - timedelta(1)
        except (ValueError, OverflowError):
            raise Problem("Write a month like 2026-07.") from None
        since, until = str(first), str(last)
    return {"since": since, "until": until}


def _report(client: Client, selection: Selection, by: str, mine: bool) -> tuple[list[Any], Any]:
    field, id_type = ("mySpend", "ID!") if mine else ("spend", "ID")
    query = f"""query($projectId: {id_type}, $since: Date, $until: Date, $after: String) {{
        {field}(
            projectId: $projectId, by: {by.upper()}, since: $since, until: $until, first: 200, after: $after
        ) {{
            nodes {{ {GROUPS[by]} spend {{ {SPEND} }} }} total {{ {SPEND} }} pageInfo {{ endCursor }}
        }}
    }}"""
    found = client.ask(query, **selection)
    rows = found["nodes"]
    while after := found["pageInfo"]["endCursor"]:
        found = client.ask(query, after=after, **selection)
        rows += found["nodes"]
    return rows, found["total"]


def _label(row: Any) -> str:
    if "key_id" in row:
        key = f"{row['name']}'s key {row['key_id'][-8:]}" if row["key_id"] else "no key"
        gone = " (deleted)" if row["key_deleted"] else ""
        return f"{row['month']}  {row['provider']}, {key}{gone}: {KINDS[row['actor_kind']]}"
    if "actor_kind" in row:
        return f"{row['name']} ({KINDS[row['actor_kind']]})"
    if "session_id" in row:
        return str(row["session_id"] or "outside any session")
    return str(row.get("name") or " / ".join(value for name, value in row.items() if name != "spend"))


def _report_table(by: str, rows: list[Any]) -> str:
    def cells(label: str, spend: Any) -> list[object]:
        counts = (f"{spend[name]:,}" for name in ("calls", "input_tokens", "output_tokens"))
        shares = (spend["cache_share"], spend["reasoning_share"])
        return [label, spend["cost_usd"], *counts, *("-" if one is None else f"{one:.0%}" for one in shares)]

    header = [by.title(), "US$", "Calls", "Input", "Output", "Cached", "Reasoning"]
    return output.table(header, (cells(_label(row), row["spend"]) for row in rows))


def _total_line(total: Any, label: str = "Total") -> str:
    line = f"{label}: ${total['cost_usd']}; calls: {total['calls']:,}"
    if total["estimated_calls"]:
        line += f"; estimated: {total['estimated_calls']:,}"
    if total["unpriced_calls"]:
        line += f"; of unknown cost, and not in the total: {total['unpriced_calls']:,}"
    return line


def _show_report(client: Client, selection: Selection, by: str | None, mine: bool, as_json: bool) -> None:
    listed = by or ("day" if mine else "project")
    rows, total = _report(client, selection, listed, mine)
    document = {"total_usd": total["cost_usd"], "total": total}
    text = _total_line(total, "Total of all actors" if by in ("person", "agent") else "Total")
    if by or mine or not selection["projectId"]:
        text = f"{_report_table(listed, rows)}\n{text}" if rows else text
        sums = [row.pop("spend") for row in rows]
        document |= {"by": listed, "rows": [row | spend for row, spend in zip(rows, sums, strict=True)]}
    output.result(as_json, document, text)


def _show_calls(client: Client, selection: Selection, as_json: bool) -> None:
    calls = list(client.nodes(CALLS, **selection))
    total = format_usd(sum(parse_usd(call["cost_usd"]) for call in calls))
    counts = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    named = actors.namer(client, None)
    rows = (
        [
            call["settled_at"][:19].replace("T", " "),
            named(f"{call['actor_kind'].lower()}:{call['actor_id']}"),
            f"{call['provider']}/{call['model']}",
            *(call[name] for name in counts),
            call["cost_usd"] + " (estimated)" * call["estimated"],
        ]
        for call in calls
    )
    header = ["Time (UTC)", "By", "Model", "Input", "Output", "Cached", "Cache written", "US$"]
    text = f"{output.table(header, rows)}\nTotal: ${total}; calls: {len(calls):,}"
    output.result(as_json, {"total_usd": total, "calls": calls}, text)


def _export(client: Client, path: str, selection: Selection, target: Path) -> None:
    if str(target) == "-":
        sys.stdout.buffer.writelines(client.download(path, selection))
        return
    # A download that breaks off must not look like a whole ledger.
    try:
        with tempfile.TemporaryFile(dir=target.parent) as whole:
            whole.writelines(client.download(path, selection))
            whole.seek(0)
            with target.open("wb") as file:
                shutil.copyfileobj(whole, file)
    except OSError as error:
        raise Problem(f"Cannot write {target}: {error.strerror}.") from None


@app.command()
def spend(
    project: ProjectOrWorkspace = None,
    by: Annotated[Dimension | None, typer.Option(case_sensitive=False, help="What to group by.")] = None,
    calls: Annotated[bool, typer.Option("--calls", help="List each call, oldest first.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="Only your own calls, by day or session.")] = False,
    since: Annotated[
        str | None, typer.Option(parser=_day, metavar="DAY", help="The first day, in UTC.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(parser=_day, metavar="DAY", help="The last day, in UTC.")
    ] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="The last so many days.")] = None,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="One calendar month.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write CSV there; - is stdout.")] = None,
    as_json: Json = False,
) -> None:
    """Show what the workspace or one project has spent, over all time unless a period is given."""
    if calls and (by or mine):
        raise Problem("--calls lists single calls. Leave out --by and --mine.")
    if calls and not (project or csv):
        raise Problem("Add --project NAME, or export the calls of every project with --csv FILE.")
    if mine and (csv or not project or by not in (None, "day", "session")):
        raise Problem("--mine needs --project NAME. It groups by day or session, and has no CSV.")
    if by == "session" and not mine:
        raise Problem(
            "--by session needs --mine. `tallyworks budget list --project NAME` has each run's total."
        )
    if as_json and str(csv) == "-":
        raise Problem("--json and `--csv -` would both go to stdout. Give a file.")
    selection = period(datetime.now(UTC).date(), since, until, days, month)
    client = connect()
    selection["projectId"] = client.project_id(project) if project else None
    if csv:
        if not calls:
            selection["by"] = by or "project"
        _export(client, "/exports/calls.csv" if calls else "/exports/spend.csv", selection, csv)
        if str(csv) != "-":
            output.result(as_json, {"file": str(csv)}, f"Wrote {csv}.")
    elif calls:
        _show_calls(client, selection, as_json)
    else:
        try:
            _show_report(client, selection, by, mine, as_json)
        except Problem as problem:
            if problem.code != "FORBIDDEN" or mine:
                raise
            raise Problem(f"{problem} Your own is in `tallyworks spend --project NAME --mine`.") from None


@app.command()
def summary(as_json: Json = False) -> None:
    """Show this month's active projects, active agents and spend."""
    found = connect().ask(f"""{{
        workspaceSummary {{
            month active_projects: activeProjects active_agents: activeAgents spend {{ {SPEND} }}
        }}
    }}""")
    lines = (
        f"Month: {found['month']}",
        f"Active projects: {found['active_projects']}",
        f"Active agents: {found['active_agents']}",
        _total_line(found["spend"]),
    )
    output.result(as_json, found, "\n".join(lines))
