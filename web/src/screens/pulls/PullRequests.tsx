import { GitMerge, GitPullRequest } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { matches } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { useProject } from "@/lib/viewer";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Filter, Search } from "@/ui/Tabs";
import { VirtualList } from "@/ui/VirtualList";
import { ChangeSize } from "./Evidence";
import { PullFacts, PullStatus } from "./PullStatus";

const PullRequestList = graphql(
  `query PullRequests($projectId: ID!, $after: String) {
    page: pullRequests(projectId: $projectId, first: 100, after: $after) {
      nodes { ...PullFacts }
      pageInfo { endCursor }
    }
  }`,
  [PullFacts],
);

const STATES = [
  ["", "All"],
  ["OPEN", "Open"],
  ["MERGED", "Merged"],
  ["CLOSED", "Closed"],
] as const;

export default function PullRequests() {
  const { projectId, path } = useProject();
  const pulls = useList(PullRequestList, { projectId });
  const [search, setSearch] = useState("");
  const [state, setState] = useParameter("state");
  const shown = pulls.data
    ?.filter((pull) => (!state || pull.state === state) && matches(search, pull.title, pull.branch))
    .reverse();
  return (
    <Page
      title="Pull requests"
      width="fill"
      bar={
        <>
          <Search label="Search pull requests" value={search} set={setSearch} />
          <Filter label="State" value={state} set={setState} choices={STATES} />
        </>
      }
    >
      <Loaded
        from={{ ...pulls, data: shown }}
        what="the pull requests"
        empty={
          pulls.data?.length ? (
            <Empty icon={GitPullRequest} title="No pull request matches" />
          ) : (
            <Empty icon={GitPullRequest} title="No pull requests yet">
              Each ticket that an agent finishes is offered here, with its evidence.
            </Empty>
          )
        }
      >
        {(rows) => (
          <VirtualList label="Pull requests, newest first" className="rows" items={rows}>
            {(pull) => (
              <Link key={pull.ticketId} className="line" href={path("pulls", pull.ticketId)} data-row>
                {pull.state === "MERGED" ? (
                  <GitMerge className="toned done" />
                ) : (
                  <GitPullRequest className="muted" />
                )}
                <div className="grow">
                  <div className="clip">{pull.title}</div>
                  <div className="clip muted">
                    <ChangeSize {...pull.change} /> <small className="off-phone">· {pull.branch}</small>
                  </div>
                </div>
                <PullStatus pull={pull} />
              </Link>
            )}
          </VirtualList>
        )}
      </Loaded>
    </Page>
  );
}
