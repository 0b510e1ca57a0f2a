import { useParams } from "wouter";
import { Catalog } from "@/screens/models/Catalog";
import { WORKSPACE_SETTINGS } from "@/shell/places";
import { Page } from "@/ui/Page";
import { Tabs } from "@/ui/Tabs";
import { Account } from "./Account";
import { Keys } from "./Keys";
import { Members } from "./Members";

const PARTS = { account: Account, members: Members, keys: Keys, models: Catalog };

export default function WorkspaceSettings() {
  const wanted = useParams().tab;
  const [tab] = WORKSPACE_SETTINGS.find(([name]) => name === wanted) ?? WORKSPACE_SETTINGS[0];
  const Part = PARTS[tab];
  const href = (each: string) => `/workspace/settings/${each}`;
  return (
    <Page
      title="Workspace settings"
      width={tab === "models" ? "fill" : "narrow"}
      bar={<Tabs label="Settings" choices={WORKSPACE_SETTINGS} current={tab} href={href} />}
    >
      <Part />
    </Page>
  );
}
