import { signal } from "@preact/signals";

const sessionInAddress = (): string | null => location.hash.match(/^#\/s\/([\w-]+)/)?.[1] ?? null;

/** Null for the list of sessions. */
export const shownSession = signal(sessionInAddress());

export const LIST_ADDRESS = "#/";

export const addressOf = (session: string): string => `#/s/${session}`;

export function go(address: string): void {
  location.hash = address;
}

addEventListener("hashchange", () => {
  shownSession.value = sessionInAddress();
});
