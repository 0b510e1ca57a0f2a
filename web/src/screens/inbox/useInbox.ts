import { useMemo, useSyncExternalStore } from "react";
import { ask } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { type Reading, useList, useResource } from "@/api/reading";
import { resource } from "@/api/resource";
import { type Project, useProjects } from "@/lib/projects";
import { atLeast, type ProjectInView, type Role, useMe, useProject } from "@/lib/viewer";
import { BudgetFacts } from "@/screens/spend/budgets";

const Waiting = graphql(
  `query Waiting($projectId: ID!, $pendingActions: String, $questions: String, $tickets: String) {
    me(projectId: $projectId) { role }
    project(projectId: $projectId) { madeByRun }
    pendingActions(projectId: $projectId, first: 200, after: $pendingActions) {
      nodes { id kind sessionId ticketId agent what why forMaintainer inWorkspace }
      pageInfo { endCursor }
    }
    handoffs(projectId: $projectId) { id chatId agent target summary }
    questions(projectId: $projectId, first: 200, after: $questions) {
      nodes { id text suggestion kind options formId ticketId sessionId agent }
      pageInfo { endCursor }
    }
    tickets(projectId: $projectId, underWay: true, first: 200, after: $tickets) {
      nodes { id title gate blocked { reason } }
      pageInfo { endCursor }
    }
    stories(projectId: $projectId, proposedOnly: true, first: 20) { nodes { title } }
    hypotheses(projectId: $projectId, first: 20) { nodes { suggestion } }
    budgets(projectId: $projectId, kinds: [PROJECT, AREA], first: 10) { nodes { ...BudgetFacts } }
  }`,
  [BudgetFacts],
);

const WaitingProjects = graphql(`
  query WaitingProjects($after: String) {
    page: projects(waiting: true, first: 200, after: $after) {
      nodes { id }
      pageInfo { endCursor }
    }
  }
`);

type Found = ResultOf<typeof Waiting>;
export type PendingAction = Found["pendingActions"]["nodes"][number];
export type Offer = Found["handoffs"][number];
export type Question = Found["questions"]["nodes"][number];

type Content =
  | { kind: "action"; action: PendingAction }
  | { kind: "handoff"; offer: Offer }
  | { kind: "questions"; questions: Question[] }
  | { kind: "merge" | "blocked"; ticket: Found["tickets"]["nodes"][number] }
  | { kind: "stories" | "hypotheses"; titles: string[] }
  | { kind: "budget"; budget: Found["budgets"]["nodes"][number] };

interface Place {
  key: string;
  ticketId?: string | null;
  sessionId?: string | null;
  /** The lowest role that can do something about it. */
  least: Role;
  /** Whether that role must be held in the workspace. */
  inWorkspace?: boolean;
}

export type Item = Content & Place & { project: ProjectInView; ticketTitle?: string };

function* contents({
  project,
  pendingActions,
  handoffs,
  questions,
  tickets,
  stories,
  hypotheses,
  budgets,
}: Found): Generator<Content & Place> {
  for (const action of pendingActions.nodes) {
    yield {
      kind: "action",
      action,
      key: action.id,
      ticketId: action.ticketId,
      sessionId: action.sessionId,
      least: action.forMaintainer ? "MAINTAINER" : "DEVELOPER",
      inWorkspace: action.inWorkspace,
    };
  }
  for (const offer of handoffs) {
    yield { kind: "handoff", offer, key: offer.id, sessionId: offer.chatId, least: "DEVELOPER" };
  }
  for (const [key, form] of Map.groupBy(questions.nodes, ({ formId, id }) => formId ?? id)) {
    const { ticketId, sessionId } = form[0] as Question;
    yield { kind: "questions", questions: form, key, ticketId, sessionId, least: "DEVELOPER" };
  }
  for (const ticket of tickets.nodes) {
    const place = { ticket, key: ticket.id, ticketId: ticket.id };
    if (ticket.blocked) yield { kind: "blocked", ...place, least: "DEVELOPER" };
    else if (ticket.gate === "PERSON") yield { kind: "merge", ...place, least: "MAINTAINER" };
  }
  if (stories.nodes.length) {
    yield {
      kind: "stories",
      titles: stories.nodes.map(({ title }) => title),
      key: "stories",
      least: "DEVELOPER",
    };
  }
  if (hypotheses.nodes.length) {
    const titles = hypotheses.nodes.map(({ suggestion }) => suggestion);
    yield { kind: "hypotheses", titles, key: "hypotheses", least: "DEVELOPER" };
  }
  for (const budget of budgets.nodes) {
    // A project that a run made has no allowance between runs, and that is no news.
    const betweenRuns = project.madeByRun && budget.kind === "PROJECT" && budget.notice === "REACHED_100";
    const idle = betweenRuns || !Number(budget.amounts?.limitUsd ?? 1);
    if (budget.notice && !idle) yield { kind: "budget", budget, key: budget.subject, least: "MAINTAINER" };
  }
}

const HOLD_AGENTS_UP = ["action", "questions", "handoff"];
const ORDER = [...HOLD_AGENTS_UP, "merge", "blocked", "stories", "budget", "hypotheses"];

/** One query, and more only for a list that goes on. Stories and hypotheses have screens of their own. */
function waitingIn(projectId: string) {
  async function load() {
    const found = structuredClone(await ask(Waiting, { projectId }));
    for (const name of ["pendingActions", "questions", "tickets"] as const) {
      const nodes: unknown[] = found[name].nodes;
      for (let page = found[name]; page.pageInfo.endCursor; nodes.push(...page.nodes)) {
        page = (await ask(Waiting, { projectId, [name]: page.pageInfo.endCursor }))[name];
      }
    }
    return found;
  }
  return resource(`waiting ${projectId}`, { projectId, load });
}

function itemsOf({ id, name }: Omit<ProjectInView, "role">, found: Found): Item[] {
  return [...contents(found)].map((content) => ({
    ...content,
    key: `${id} ${content.key}`,
    project: { id, name, role: found.me.role },
    ticketTitle: found.tickets.nodes.find((ticket) => ticket.id === content.ticketId)?.title,
  }));
}

/** What agents wait for in the project in view, whoever may decide it. */
export function useHoldups() {
  const project = useProject();
  const { data } = useResource(waitingIn(project.id));
  return data ? itemsOf(project, data).filter(({ kind }) => HOLD_AGENTS_UP.includes(kind)) : [];
}

/** Each project is read by itself, so that a change in one costs one query. */
function gather(projects: Project[]) {
  const sources = projects.map((project) => ({
    project,
    waiting: waitingIn(project.id),
  }));

  function read(): Reading<Item[]> {
    const items = sources
      .flatMap(({ project, waiting: { state } }) => (state.data ? itemsOf(project, state.data) : []))
      .sort((one, other) => ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind));
    const missing = sources.map(({ waiting }) => waiting).filter(({ state }) => !state.data);
    return {
      data: missing.length && !items.length ? undefined : items,
      error: missing.find(({ state }) => state.error)?.state.error,
      retry: () => Promise.all(missing.map((each) => each.refresh())),
    };
  }

  let snapshot = read();
  return {
    snapshot: () => snapshot,
    subscribe(listener: () => void) {
      const changed = () => {
        snapshot = read();
        listener();
      };
      const stops = sources.map(({ waiting }) => waiting.subscribe(changed));
      changed();
      return () => {
        for (const stop of stops) stop();
      };
    },
  };
}

/** What this person can do something about. Only the projects in which something waits are read. */
export function useInbox(): Reading<Item[]> {
  const me = useMe();
  const projects = useProjects();
  const candidates = useList(WaitingProjects, {}, { follows: "events" });
  // A text, so that an answer with the same projects does not read each of them again.
  const ids = candidates.data?.map(({ id }) => id).join();
  const { subscribe, snapshot } = useMemo(
    () => gather(projects.data?.filter(({ id }) => ids?.includes(id)) ?? []),
    [projects.data, ids],
  );
  const waiting = useSyncExternalStore(subscribe, snapshot);
  const unread = [projects, candidates].find(({ data }) => !data);
  if (unread) return { ...unread, data: undefined };
  const mayDecide = ({ project, least, inWorkspace }: Item) =>
    atLeast(project.role, least) && (!inWorkspace || atLeast(me.role, least));
  return { ...waiting, data: waiting.data?.filter(mayDecide) };
}
