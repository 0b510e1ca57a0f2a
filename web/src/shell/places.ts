// The places that the sidebar, the palette and the shortcuts lead to.

import {
  Boxes,
  ChartColumn,
  Code,
  GitPullRequest,
  House,
  Lightbulb,
  ListChecks,
  type LucideIcon,
  MessagesSquare,
  Play,
  Settings,
  SlidersHorizontal,
  SquareKanban,
  Wallet,
} from "lucide-react";
import { projectPath } from "@/lib/viewer";

export interface Place {
  name: string;
  href: string;
  icon: LucideIcon;
  /** Pressed after `g`. */
  key: string;
}

export const WORKSPACE_PLACES: Place[] = [
  { name: "Home", href: "/", icon: House, key: "h" },
  { name: "All spend", href: "/workspace/spend", icon: Wallet, key: "e" },
  { name: "Workspace", href: "/workspace/settings", icon: Settings, key: "w" },
];

export const PROJECT_PLACES: Place[] = [
  { name: "Chats", href: "chats", icon: MessagesSquare, key: "s" },
  { name: "Backlog", href: "backlog", icon: ListChecks, key: "l" },
  { name: "Board", href: "board", icon: SquareKanban, key: "b" },
  { name: "Runs", href: "runs", icon: Play, key: "r" },
  { name: "Pull requests", href: "pulls", icon: GitPullRequest, key: "p" },
  { name: "Code", href: "code", icon: Code, key: "c" },
  { name: "Architecture", href: "architecture", icon: Boxes, key: "a" },
  { name: "Learning", href: "learning", icon: Lightbulb, key: "n" },
  { name: "Spend", href: "spend", icon: ChartColumn, key: "m" },
  { name: "Settings", href: "settings", icon: SlidersHorizontal, key: "," },
];

export function placesOf(projectId: string | undefined) {
  return projectId
    ? PROJECT_PLACES.map((each) => ({ ...each, href: projectPath(projectId, each.href) }))
    : [];
}

export const WORKSPACE_SETTINGS = [
  ["account", "Account"],
  ["members", "Members"],
  ["keys", "Providers and keys"],
  ["models", "Models"],
] as const;

export const PROJECT_SETTINGS = [
  ["general", "General"],
  ["repository", "Repository"],
  ["agents", "Agents' models"],
  ["autonomy", "Autonomy"],
  ["budgets", "Budgets"],
  ["sandboxes", "Sandboxes"],
  ["members", "Members"],
  ["tokens", "Tokens"],
  ["webhooks", "Webhooks"],
] as const;
