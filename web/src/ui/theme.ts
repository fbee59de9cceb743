import { computed, effect, signal } from "@preact/signals";
import { recall, remember } from "../base/storage";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemIsDark = signal(system.matches);
const chosen = signal(recall("theme"));

export const theme = computed<"light" | "dark">(() =>
  (chosen.value === null ? systemIsDark.value : chosen.value === "dark") ? "dark" : "light",
);

/** Choosing the system's theme goes back to following it. */
export function toggleTheme(): void {
  const dark = theme.value === "light";
  chosen.value = dark === systemIsDark.value ? null : dark ? "dark" : "light";
  remember("theme", chosen.value);
}

system.addEventListener("change", () => {
  systemIsDark.value = system.matches;
});

effect(() => {
  document.documentElement.dataset.theme = theme.value;
});
