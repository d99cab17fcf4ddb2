import { useSyncExternalStore } from "react";

const KEY = "qorum-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set<() => void>();
const root = document.documentElement;

const systemTheme = () => (system.matches ? "dark" : "light");

function apply() {
  root.dataset.theme = localStorage.getItem(KEY) ?? systemTheme();
  listeners.forEach((listener) => listener());
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

system.addEventListener("change", apply);
apply();

export const useTheme = () => useSyncExternalStore(subscribe, () => root.dataset.theme);

/** Toggling back to the system's theme follows the system again. */
export function toggleTheme() {
  const next = root.dataset.theme === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}
