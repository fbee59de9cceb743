import { call, sessionPath } from "../api/client";
import type { Desk } from "../desk/desk";

export interface Terms {
  /** The most that the operator lets a session reach. */
  ceiling: string[];
  /** Whether our key may change a session's hosts. */
  mayChange: boolean;
}

interface Info {
  network: { allow: string[] };
  key?: { may: string[] };
}

let asking: Promise<Terms> | undefined;

/** Cells that appear together share one request. It is not kept, since the key may change. */
export function loadTerms(): Promise<Terms> {
  asking ??= call<Info>("GET", "v1/info")
    .then(({ network, key }) => ({
      ceiling: network.allow,
      mayChange: key?.may.includes("network") ?? true,
    }))
    .finally(() => (asking = undefined));
  return asking;
}

export const hostsOf = (desk: Desk): string[] => desk.session.value?.network.allow ?? [];

/** Never sends the whole list, which someone else may have changed. */
export async function changeHosts(desk: Desk, how: "add" | "remove", host: string): Promise<void> {
  await call("PATCH", sessionPath(desk.id), { json: { network: { [how]: [host] } } });
  await desk.refreshSession();
}
