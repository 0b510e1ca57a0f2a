import { useSyncExternalStore } from "react";

export const THEMES = ["system", "light", "dark"] as const;
type Theme = (typeof THEMES)[number];

const system = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<() => void>();
let chosen: Theme = THEMES.find((each) => each === localStorage.getItem("theme")) ?? "system";

const isDark = () => (chosen === "system" ? system.matches : chosen === "dark");

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function setTheme(theme: Theme) {
  chosen = theme;
  localStorage.setItem("theme", theme);
  apply();
}

export const useTheme = () => useSyncExternalStore(subscribe, () => chosen);
export const useDark = () => useSyncExternalStore(subscribe, isDark);

system.addEventListener("change", apply);
apply();
