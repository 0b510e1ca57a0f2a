import { useParams } from "wouter";
import { useProject } from "@/lib/viewer";
import { Page } from "@/ui/Page";
import { Tabs } from "@/ui/Tabs";
import { History } from "./History";
import { Hypotheses } from "./Hypotheses";
import { Instructions } from "./Instructions";
import { Profile } from "./Profile";
import { Switches } from "./Switches";

const TABS = [
  ["hypotheses", "Hypotheses"],
  ["instructions", "Instructions"],
  ["history", "History"],
  ["profile", "Your profile"],
  ["switches", "Switches"],
] as const;

const PARTS = {
  hypotheses: Hypotheses,
  instructions: Instructions,
  history: History,
  profile: Profile,
  switches: Switches,
};

export default function Learning() {
  const { path } = useProject();
  const wanted = useParams().tab;
  const [tab] = TABS.find(([name]) => name === wanted) ?? TABS[0];
  const Part = PARTS[tab];
  const href = (each: string) => path("learning", each);
  return (
    <Page
      title="Learning"
      width="narrow"
      bar={<Tabs label="Learning" choices={TABS} current={tab} href={href} />}
    >
      <Part />
    </Page>
  );
}
