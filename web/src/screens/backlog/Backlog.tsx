import "./backlog.css";
import { useParams } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useProject } from "@/lib/viewer";
import { Meter } from "@/ui/Meter";
import { Page } from "@/ui/Page";
import { Tabs } from "@/ui/Tabs";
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
  const wanted = useParams().tab;
  const [tab] = TABS.find(([name]) => name === wanted) ?? TABS[0];
  const { rules = 0, uncoveredRules = 0 } = useQuery(Coverage, { projectId }).data?.backlog ?? {};
  const Part = PARTS[tab];
  return (
    <Page
      title="Backlog"
      width={tab === "stories" || tab === "rules" ? "fill" : "narrow"}
      actions={
        !!rules && (
          <>
            <small>
              Stories cover {rules - uncoveredRules} of {rules} rules
            </small>
            <Meter parts={[[rules - uncoveredRules, "good"]]} whole={rules} />
          </>
        )
      }
      bar={<Tabs label="Backlog" choices={TABS} current={tab} href={(each) => path("backlog", each)} />}
    >
      <Part />
    </Page>
  );
}
