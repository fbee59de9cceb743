/** Asking a kernel about its variables. */
import { ApiError, call, sessionPath } from "../api/client";
import type { Session } from "../api/types";

export interface Variable {
  name: string;
  type: string;
  shape: number[] | null;
  /** Null if the object's own code hung or failed. */
  preview: string | null;
}

export type Value =
  | null
  | boolean
  | number
  | string
  | { type: string; value: string | Value[]; zone?: string; truncated?: true };

export interface Detail extends Variable {
  columns?: { name: Value; dtype: string }[];
  index?: Value[] | null;
  rows?: Value[][];
}

export interface Listing {
  variables: Variable[];
  next: string | null;
}

const PAUSED = "session_paused";

export const isPaused = (error: unknown) => error instanceof ApiError && error.code === PAUSED;

export const isBusy = (error: unknown) =>
  error instanceof ApiError && error.code === "session_busy";

/** Any look resumes a paused session, and the page may not have heard of the pause yet. */
export async function checkAwake(session: string, signal: AbortSignal): Promise<void> {
  const { state } = await call<Session>("GET", sessionPath(session), { signal });
  if (state === "paused") throw new ApiError(409, PAUSED, "The session is paused.");
}

export function listVariables(session: string, signal?: AbortSignal): Promise<Listing> {
  return call("GET", `${sessionPath(session)}/variables?limit=1000`, { signal });
}

export function readVariable(
  session: string,
  name: string,
  rows: { start: number; limit: number },
  signal: AbortSignal,
): Promise<Detail> {
  const query = `cursor=${rows.start}&limit=${rows.limit}`;
  const path = `${sessionPath(session)}/variables/${encodeURIComponent(name)}?${query}`;
  return call("GET", path, { signal });
}

export const shapeOf = ({ shape }: Variable): string =>
  shape?.map((length) => length.toLocaleString("en")).join(" × ") ?? "";
