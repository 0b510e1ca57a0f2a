import { Catalog } from "@/screens/models/Catalog";
import { WORKSPACE_SETTINGS } from "@/shell/places";
import { TabbedPage } from "@/ui/TabbedPage";
import { Account } from "./Account";
import { Keys } from "./Keys";
import { Members } from "./Members";

const PARTS = { account: Account, members: Members, keys: Keys, models: Catalog };

export default function WorkspaceSettings() {
  return (
    <TabbedPage
      title="Workspace settings"
      at="/workspace/settings"
      tabs={WORKSPACE_SETTINGS}
      parts={PARTS}
      filling={["models"]}
    />
  );
}
