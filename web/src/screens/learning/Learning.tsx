import { useProject } from "@/lib/viewer";
import { TabbedPage } from "@/ui/TabbedPage";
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
  return <TabbedPage title="Learning" at={useProject().path("learning")} tabs={TABS} parts={PARTS} />;
}
