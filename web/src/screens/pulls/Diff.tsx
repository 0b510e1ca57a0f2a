import { ChevronDown, ChevronRight } from "lucide-react";
import { type ReactElement, useMemo, useState } from "react";
import { ask } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { useResource } from "@/api/reading";
import { resource } from "@/api/resource";
import { words } from "@/lib/format";
import { useProject } from "@/lib/viewer";
import { SourceLine } from "@/screens/code/SourceLine";
import { Badge } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Loaded, Notice } from "@/ui/States";
import { VirtualList } from "@/ui/VirtualList";
import type { Pull } from "./PullStatus";

const PullRequestDiff = graphql(`
  query PullRequestDiff($projectId: ID!, $ticket: String!, $path: String! = "") {
    diff: pullRequestDiff(projectId: $projectId, ticket: $ticket, path: $path) {
      commit totalFiles
      files { path oldPath status modeChange insertions deletions binary cut hunks { header oldStart newStart lines } }
    }
  }
`);

type FileDiff = ResultOf<typeof PullRequestDiff>["diff"]["files"][number];
/** Rows are made only as they scroll into view. */
type Row = () => ReactElement;

const SIGNS: Record<string, string> = { "+": "added", "-": "removed" };

/** A commit's diff never changes, so it is read once. */
export function useDiff({ ticketId, commit }: Pull) {
  const { projectId } = useProject();
  const load = () => ask(PullRequestDiff, { projectId, ticket: ticketId });
  return useResource(resource(`diff ${ticketId} ${commit}`, { load, follows: "nothing" }));
}

function* lineRows({ path, hunks }: FileDiff): Generator<Row> {
  for (const { header, oldStart, newStart, lines } of hunks) {
    const passage = { path, lines: lines.map((line) => line.slice(1)) };
    yield () => <div className="diff-row hunk clip">{header}</div>;
    let [before, after] = [oldStart, newStart];
    for (const [index, [sign = " "]] of lines.entries()) {
      const numbers = [" -".includes(sign) && before++, " +".includes(sign) && after++];
      yield () => (
        <div className={`diff-row source ${SIGNS[sign] ?? ""}`}>
          <span className="number off-phone">{numbers[0]}</span>
          <span className="number">{numbers[1]}</span>
          <span className="sign">{sign}</span>
          <SourceLine passage={passage} index={index} />
        </div>
      );
    }
  }
}

function FileHead({ file, open, toggle }: { file: FileDiff; open: boolean; toggle(): void }) {
  return (
    <button type="button" className="line diff-file" aria-expanded={open} data-row onClick={toggle}>
      {open ? <ChevronDown /> : <ChevronRight />}
      <code className="grow">{[file.oldPath, file.path].filter(Boolean).join(" → ")}</code>
      {file.modeChange && <Badge tone="warn">{file.modeChange}</Badge>}
      {file.binary && <Badge>Binary</Badge>}
      {file.status !== "MODIFIED" && <Badge>{words(file.status)}</Badge>}
      <small className="toned good">+{file.insertions}</small>
      <small className="toned bad">−{file.deletions}</small>
    </button>
  );
}

/** `before` and `after` scroll with it, and keep their state when they are out of view. */
export function Diff({ pull, before, after }: { pull: Pull; before: ReactElement; after: ReactElement }) {
  const { projectId } = useProject();
  const found = useDiff(pull);
  const diff = found.data?.diff;
  const [folded, setFolded] = useState<Record<string, boolean>>({});
  const [longer, setLonger] = useState<Record<string, FileDiff | undefined>>({});

  const fileRows = useMemo(() => {
    function* rowsOf(short: FileDiff): Generator<Row> {
      const { path } = short;
      const key = `${diff?.commit} ${path}`;
      const file = longer[key] ?? short;
      const toggle = () => setFolded({ ...folded, [path]: !folded[path] });
      async function showMore() {
        const { files } = (await ask(PullRequestDiff, { projectId, ticket: pull.ticketId, path })).diff;
        setLonger((known) => ({ ...known, [key]: files.find((each) => each.path === path) }));
      }
      yield () => <FileHead file={file} open={!folded[path]} toggle={toggle} />;
      if (!folded[path]) yield* lineRows(file);
      if (!folded[path] && file.cut) {
        yield () => (
          <div className="diff-row line">
            <span className="grow toned warn">Some of this file's changes are not shown.</span>
            {!longer[key] && <Action run={showMore}>Show more</Action>}
          </div>
        );
      }
      yield () => <div className="diff-end" />;
    }
    return diff?.files.flatMap((file) => [...rowsOf(file)]) ?? [];
  }, [diff, folded, longer, projectId, pull.ticketId]);

  const state = (
    <Loaded from={found} what="the diff">
      {({ diff: { files, totalFiles } }) =>
        totalFiles > files.length && (
          <Notice tone="warn">{totalFiles - files.length} more files are not shown.</Notice>
        )
      }
    </Loaded>
  );
  const rows: Row[] = [
    () => before,
    ...fileRows,
    () => <div key="state">{state}</div>,
    () => <div key="after">{after}</div>,
  ];
  return (
    <VirtualList
      label="The pull request"
      className="reading roomy"
      items={rows}
      keepMounted={[0, rows.length - 1]}
    >
      {(row) => row()}
    </VirtualList>
  );
}
