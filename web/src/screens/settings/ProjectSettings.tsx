import { useProject } from "@/lib/viewer";
import { Repository } from "@/screens/repository/Repository";
import { PROJECT_SETTINGS } from "@/shell/places";
import { TabbedPage } from "@/ui/TabbedPage";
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
  return (
    <TabbedPage title="Settings" at={useProject().path("settings")} tabs={PROJECT_SETTINGS} parts={PARTS} />
  );
}
