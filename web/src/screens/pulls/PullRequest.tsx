import "./pulls.css";
import { GitMerge, GitPullRequest } from "lucide-react";
import { Link, useParams } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { shortCommit } from "@/lib/format";
import { Lacks, Needs, useMay, useProject } from "@/lib/viewer";
import { Comment } from "@/screens/board/Comment";
import { Unblock } from "@/screens/board/Unblock";
import { Action } from "@/ui/Button";
import { Page } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Empty, Loaded, Notice } from "@/ui/States";
import { Diff, useDiff } from "./Diff";
import { ChangeSize } from "./Evidence";
import { Pipeline, type Progress } from "./Pipeline";
import { type Pull, PullFacts, PullStatus } from "./PullStatus";

const OnePullRequest = graphql(
  `query PullRequest($projectId: ID!, $ticket: String!) {
    pull: pullRequest(projectId: $projectId, ticket: $ticket) { ...PullFacts }
    ticket(projectId: $projectId, ticket: $ticket) { state gate blocked { reason } }
  }`,
  [PullFacts],
);

const MergePullRequest = graphql(`
  mutation Merge($projectId: ID!, $ticket: String!, $commit: String!) {
    merge(projectId: $projectId, ticket: $ticket, commit: $commit) { state }
  }
`);

const UpdateBranch = graphql(`
  mutation UpdateBranch($projectId: ID!, $ticket: String!) { updateBranch(projectId: $projectId, ticket: $ticket) { id } }
`);

/** It merges the commit whose diff is on the screen, and no later one. */
function Merge({ pull }: { pull: Pull }) {
  const { projectId } = useProject();
  const mayMerge = useMay("MAINTAINER");
  const commit = useDiff(pull).data?.diff.commit;
  return (
    <Action
      look="primary"
      icon={GitMerge}
      disabled={!mayMerge || !pull.gated || !!pull.conflicts.length || !commit}
      run={() => commit && change(MergePullRequest, { projectId, ticket: pull.ticketId, commit })}
    >
      Merge
    </Action>
  );
}

function Overview({ pull, ticket }: { pull: Pull; ticket: Progress }) {
  const { projectId, path } = useProject();
  const target = { projectId, ticket: pull.ticketId };
  return (
    <div className="pull-overview">
      <div className="stack tight">
        <h2>{pull.title}</h2>
        <div className="row wrap">
          <PullStatus pull={pull} />
          <small>
            <Link href={`${path("code")}?ref=${encodeURIComponent(pull.branch)}`}>{pull.branch}</Link> at{" "}
            <code>{shortCommit(pull.commit)}</code> into {pull.target ?? "no branch"}
          </small>
          <ChangeSize {...pull.change} />
        </div>
      </div>
      <Prose text={pull.summary} />
      {pull.hostTrouble && <Notice tone="warn">{pull.hostTrouble}</Notice>}
      {(ticket.blocked || !!pull.conflicts.length) && (
        <Needs least="DEVELOPER" to="send it back to its developer">
          {ticket.blocked ? (
            <Notice tone="bad" action={<Unblock {...target} />}>
              {ticket.blocked.reason}
            </Notice>
          ) : (
            <Notice
              tone="warn"
              action={<Action run={() => change(UpdateBranch, target)}>Update the branch</Action>}
            >
              It conflicts with {pull.target} in {pull.conflicts.join(", ")}.
            </Notice>
          )}
        </Needs>
      )}
      <Pipeline pull={pull} ticket={ticket} />
      {pull.state === "OPEN" && <Lacks least="MAINTAINER" to="merge" />}
    </div>
  );
}

export default function PullRequest() {
  const { ticketId = "" } = useParams();
  const { projectId, path } = useProject();
  const found = useQuery(OnePullRequest, { projectId, ticket: ticketId });
  const pull = found.data?.pull;
  return (
    <Page
      title={pull?.title ?? "Pull request"}
      parent={{ title: "Pull requests", href: path("pulls") }}
      width="fill"
      actions={
        pull && (
          <>
            {pull.url?.startsWith("http") && (
              <a className="button plain off-phone" href={pull.url} target="_blank" rel="noreferrer">
                On its host
              </a>
            )}
            <Link
              className="button plain"
              href={`${path("runs", pull.runId, "activity")}?ticket=${ticketId}`}
            >
              Activity
            </Link>
            {pull.state === "OPEN" && <Merge pull={pull} />}
          </>
        )
      }
    >
      <Loaded from={found} what="the pull request">
        {({ pull, ticket }) =>
          pull ? (
            <Diff
              pull={pull}
              before={<Overview pull={pull} ticket={ticket} />}
              after={
                <div className="pull-foot">{pull.state === "OPEN" && <Comment ticket={ticketId} />}</div>
              }
            />
          ) : (
            <Empty icon={GitPullRequest} title="This ticket has no pull request yet" />
          )
        }
      </Loaded>
    </Page>
  );
}
