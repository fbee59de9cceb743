/** The key that this browser signs in with, shared by its tabs. */
import { signal } from "@preact/signals";
import { recall, remember } from "../base/storage";

export const key = signal(recall("key"));

export function setKey(value: string | null): void {
  remember("key", value);
  key.value = value;
}

addEventListener("storage", (event) => {
  if (event.key === null || event.key.endsWith(".key")) key.value = recall("key");
});
