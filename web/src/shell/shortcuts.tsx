import { useEffect } from "react";
import { navigate } from "wouter/use-browser-location";
import { projectPath } from "@/lib/viewer";
import { Facts } from "@/ui/Page";
import { PROJECT_PLACES, placesOf, WORKSPACE_PLACES } from "./places";
import type { Overlay } from "./Shell";

export const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";
const SEQUENCE_MS = 1500;
const TAKES_KEYS = "textarea, select, input:not([type=checkbox], [type=radio]), .dialog";

function moveAmongRows(by: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("main [data-row]")];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const next = rows[current < 0 ? 0 : current + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function useShortcuts(projectId: string | undefined, open: (overlay: Overlay) => void) {
  useEffect(() => {
    let goPressedAt = Number.NEGATIVE_INFINITY;
    const single: Record<string, () => void> = {
      "?": () => open("shortcuts"),
      "/": () => document.querySelector<HTMLElement>("main [type=search]")?.focus(),
      p: () => open("projects"),
      j: () => moveAmongRows(1),
      k: () => moveAmongRows(-1),
      c: () => projectId && navigate(`${projectPath(projectId, "board")}?new=ticket`),
      g: () => {
        goPressedAt = performance.now();
      },
    };

    function commandFor({ key, target, metaKey, ctrlKey, altKey }: KeyboardEvent) {
      if (metaKey || ctrlKey) return key === "k" ? () => open("palette") : undefined;
      if (altKey || (target as Element).closest(TAKES_KEYS)) return undefined;
      const going = performance.now() - goPressedAt < SEQUENCE_MS;
      goPressedAt = Number.NEGATIVE_INFINITY;
      if (!going) return single[key];
      const place = [...WORKSPACE_PLACES, ...placesOf(projectId)].find((each) => each.key === key);
      return place && (() => navigate(place.href));
    }

    function pressed(event: KeyboardEvent) {
      const command = commandFor(event);
      if (command) event.preventDefault();
      command?.();
    }

    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, [projectId, open]);
}

export function ShortcutList() {
  const keys = [
    ["Search everything", `${MODIFIER} K`],
    ["Search this screen", "/"],
    ["Next row", "j"],
    ["Previous row", "k"],
    ["New ticket", "c"],
    ["Another project", "p"],
    ["Send a form", `${MODIFIER} Enter`],
    ...[...WORKSPACE_PLACES, ...PROJECT_PLACES].map(({ name, key }) => [name, `g ${key}`]),
    ["This list", "?"],
  ];
  return <Facts of={Object.fromEntries(keys.map(([name, key]) => [name, <kbd key={key}>{key}</kbd>]))} />;
}
