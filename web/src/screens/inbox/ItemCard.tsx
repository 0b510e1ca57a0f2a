import {
  ArrowRightLeft,
  CircleSlash,
  GitMerge,
  Lightbulb,
  ListChecks,
  type LucideIcon,
  MessageCircleQuestion,
  ShieldQuestion,
  Wallet,
} from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { plural } from "@/lib/format";
import { Needs, ProjectContext, projectPath } from "@/lib/viewer";
import { Unblock } from "@/screens/board/Unblock";
import { budgetName } from "@/screens/spend/budgets";
import type { Tone } from "@/ui/Badge";
import { Sentence } from "@/ui/Sentence";
import { Approval } from "./Approval";
import { Handoff } from "./Handoff";
import { Questions } from "./Questions";
import type { Item } from "./useInbox";

interface Look {
  icon: LucideIcon;
  tone: Tone;
  title: string;
  note?: string;
  /** Beside the title. */
  button?: ReactNode;
  /** Under it. */
  body?: ReactNode;
}

const NOTICES = {
  REACHED_70: "is 70% spent",
  REACHED_90: "is 90% spent",
  REACHED_100: "is spent",
  REFUSED_A_CALL: "refused a call",
};

function lookOf(item: Item): Look {
  const link = (label: string, ...parts: string[]) => (
    <Link className="button plain" href={projectPath(item.project.id, ...parts)} data-row>
      {label}
    </Link>
  );
  switch (item.kind) {
    case "action":
      return {
        icon: ShieldQuestion,
        tone: "warn",
        title: item.action.agent ? `${item.action.agent} asks for approval` : "This needs approval",
        note: item.ticketTitle,
        body: <Approval action={item.action} />,
      };
    case "handoff":
      return {
        icon: ArrowRightLeft,
        tone: "info",
        title: `${item.offer.agent} offers to hand over to ${item.offer.target}`,
        body: <Handoff offer={item.offer} />,
      };
    case "questions":
      return {
        icon: MessageCircleQuestion,
        tone: "info",
        title: `${item.questions[0]?.agent ?? "A reviewer"} asks`,
        note: item.ticketTitle,
        body: <Questions questions={item.questions} />,
      };
    case "merge":
      return {
        icon: GitMerge,
        tone: "good",
        title: item.ticket.title,
        note: "Passed its gates, and waits to be merged",
        button: link("Review", "pulls", item.ticket.id),
      };
    case "blocked":
      return {
        icon: CircleSlash,
        tone: "bad",
        title: item.ticket.title,
        note: `Blocked: ${item.ticket.blocked?.reason}`,
        button: <Unblock projectId={item.project.id} ticket={item.ticket.id} />,
      };
    case "stories":
      return {
        icon: ListChecks,
        tone: "info",
        title: "Stories are proposed for promotion",
        note: item.titles.join(", "),
        button: link("Review", "backlog"),
      };
    case "hypotheses":
      return {
        icon: Lightbulb,
        tone: "info",
        title: `The retrospective suggests ${plural(item.titles.length, "instruction")}`,
        note: item.titles.join(" "),
        button: link("Review", "learning"),
      };
    case "budget":
      return {
        icon: Wallet,
        tone: item.budget.state === "EXHAUSTED" ? "bad" : "warn",
        title: `${budgetName(item.budget)} ${NOTICES[item.budget.notice ?? "REACHED_70"]}`,
        button: link("Change it", "settings", "budgets"),
      };
  }
}

function homeOf(item: Item) {
  const { project, ticketId, sessionId } = item;
  const kind = item.kind === "action" ? item.action.kind : item.kind;
  if (["instructions", "ceiling", "hypotheses"].includes(kind)) return projectPath(project.id, "learning");
  const inChat = item.kind !== "action" || (item.action.agent && item.action.kind !== "developer");
  if (ticketId) return `${projectPath(project.id, "board")}?ticket=${ticketId}`;
  if (sessionId && inChat) return projectPath(project.id, "sessions", sessionId);
  return projectPath(project.id, "board");
}

/** `placed` also says which project it is in. */
export function ItemCard({ item, placed }: { item: Item; placed?: boolean }) {
  const { icon: Icon, tone, title, note, button, body } = lookOf(item);
  const { project, least, inWorkspace } = item;

  return (
    <ProjectContext value={project}>
      <article className="waiting">
        <Icon className={`toned ${tone}`} />
        <div className="row">
          <div className="grow">
            <h3>{title}</h3>
            <small className="waiting-note">
              {placed && <Link href={homeOf(item)}>{project.name}</Link>}
              {placed && note && " · "}
              {note && <Sentence text={note} />}
            </small>
          </div>
          {button}
        </div>
        {body && (
          <Needs least={least} inWorkspace={inWorkspace} to="decide this">
            {body}
          </Needs>
        )}
      </article>
    </ProjectContext>
  );
}
