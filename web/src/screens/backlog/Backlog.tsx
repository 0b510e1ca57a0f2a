import "./backlog.css";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useProject } from "@/lib/viewer";
import { Meter } from "@/ui/Meter";
import { TabbedPage } from "@/ui/TabbedPage";
import { Brief } from "./Brief";
import { Delivery } from "./Delivery";
import { Knowledge } from "./Knowledge";
import { Rules } from "./Rules";
import { Stories } from "./Stories";

const Coverage = graphql(`
  query Coverage($projectId: ID!) {
    backlog(projectId: $projectId) { rules uncoveredRules }
  }
`);

const TABS = [
  ["stories", "Stories"],
  ["rules", "Rules"],
  ["brief", "Brief and decisions"],
  ["delivery", "Delivery"],
  ["search", "Search"],
] as const;

const PARTS = { stories: Stories, rules: Rules, brief: Brief, delivery: Delivery, search: Knowledge };

export default function Backlog() {
  const { projectId, path } = useProject();
  const { rules = 0, uncoveredRules = 0 } = useQuery(Coverage, { projectId }).data?.backlog ?? {};
  const covered = rules - uncoveredRules;
  const coverage = !!rules && (
    <>
      <small>
        Stories cover {covered} of {rules} rules
      </small>
      <Meter parts={[[covered, "good"]]} whole={rules} />
    </>
  );
  return (
    <TabbedPage
      title="Backlog"
      at={path("backlog")}
      tabs={TABS}
      parts={PARTS}
      filling={["stories", "rules"]}
      actions={coverage}
    />
  );
}
