import { useParams } from "wouter";
import { useProject } from "@/lib/viewer";
import { Repository } from "@/screens/repository/Repository";
import { PROJECT_SETTINGS } from "@/shell/places";
import { Page } from "@/ui/Page";
import { Tabs } from "@/ui/Tabs";
import { AgentModels } from "./AgentModels";
import { Autonomy } from "./Autonomy";
import { Budgets } from "./Budgets";
import { General } from "./General";
import { Members } from "./Members";
import { Sandboxes } from "./Sandboxes";
import { Tokens } from "./Tokens";
import { Webhooks } from "./Webhooks";

const PARTS = {
  general: General,
  repository: Repository,
  agents: AgentModels,
  autonomy: Autonomy,
  budgets: Budgets,
  sandboxes: Sandboxes,
  members: Members,
  tokens: Tokens,
  webhooks: Webhooks,
};

export default function ProjectSettings() {
  const { path } = useProject();
  const wanted = useParams().tab;
  const [tab] = PROJECT_SETTINGS.find(([name]) => name === wanted) ?? PROJECT_SETTINGS[0];
  const Part = PARTS[tab];
  const href = (each: string) => path("settings", each);
  return (
    <Page
      title="Settings"
      width="narrow"
      bar={<Tabs label="Settings" choices={PROJECT_SETTINGS} current={tab} href={href} />}
    >
      <Part />
    </Page>
  );
}
