import { plural, shortCommit } from "@/lib/format";
import type { TicketReport } from "@/screens/runs/report";
import { Badge, Status } from "@/ui/Badge";

export function ChangeSize({ files, insertions, deletions }: NonNullable<TicketReport["change"]>) {
  return (
    <small>
      {plural(files, "file")} <span className="toned good">+{insertions}</span>{" "}
      <span className="toned bad">−{deletions}</span>
    </small>
  );
}

export function Tests({
  evidence,
  label,
}: {
  evidence: NonNullable<TicketReport["evidence"]>;
  label?: boolean;
}) {
  const { result, summary, run, newFailures, flags } = evidence;
  return (
    <div className="stack tight">
      <p>
        {label && <strong>Tests: </strong>}
        {result !== "PASSED" && <Status of={result} />} {summary}
      </p>
      {run.command && (
        <small>
          <code>{run.command}</code> on <code>{shortCommit(run.commit)}</code>, exit status {run.exitCode}
        </small>
      )}
      {newFailures.map((name) => (
        <code key={name} className="toned bad">
          {name}
        </code>
      ))}
      {flags.map((flag) => (
        <p key={flag} className="toned warn">
          {flag}
        </p>
      ))}
    </div>
  );
}

export function Findings({ scan: { findings, notScanned } }: { scan: NonNullable<TicketReport["scan"]> }) {
  return (
    <div className="stack tight">
      {!findings.length && <p>No findings.</p>}
      {findings.map(({ scanner, path, line, message, blocking, waived }, index) => (
        <p key={index}>
          <Badge tone={blocking ? "bad" : "warn"}>
            {blocking ? "Blocking" : waived ? "Waived" : "Advice"}
          </Badge>{" "}
          <code>
            {path}:{line}
          </code>{" "}
          {message} <small>{scanner}</small>
        </p>
      ))}
      {!!notScanned.length && <small>Checked for secrets only: {notScanned.join(", ")}</small>}
    </div>
  );
}
