import { key, setKey } from "./key";

export class ApiError extends Error {
  constructor(
    /** 0 if no answer came. */
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  /** From the body of a refusal, which may be a proxy's own page. */
  static parse(status: number, body: string): ApiError {
    try {
      const { code, message } = JSON.parse(body).error;
      return new ApiError(status, String(code), String(message));
    } catch {
      return new ApiError(status, "unknown", `The server answered with status ${status}.`);
    }
  }
}

export interface Options {
  json?: unknown;
  body?: BodyInit;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** In place of the one that we are signed in with. */
  key?: string;
}

export const isRefusal = (error: unknown, ...statuses: number[]): error is ApiError =>
  error instanceof ApiError && statuses.includes(error.status);

/** Whether the server itself has no such thing. Some proxies say 404 while it is down. */
export const isGone = (error: unknown): error is ApiError =>
  isRefusal(error, 404, 410) && error.code !== "unknown";

/** Whether the same request may work in a moment. */
export const isTransient = (error: unknown): boolean =>
  isRefusal(error, 0, 404, 502, 503, 504) && !isGone(error);

export const messageOf = (error: unknown): string =>
  error instanceof Error ? error.message : String(error);

export const authorization = (): string => `Bearer ${key.peek()}`;

/** Paths are relative, so that the page also works under a proxy's prefix. */
export const sessionPath = (session: string): string =>
  `v1/sessions/${encodeURIComponent(session)}`;

export const filePath = (session: string, path: string): string =>
  `${sessionPath(session)}/files/${path.split("/").map(encodeURIComponent).join("/")}`;

async function connected<T>(transfer: Promise<T>, signal?: AbortSignal): Promise<T> {
  try {
    return await transfer;
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ApiError(0, "unreachable", "The server cannot be reached.");
  }
}

/** Throws an ApiError unless the status is 2xx or 304. A 401 also signs out. */
export async function request(
  method: string,
  path: string,
  { json, body, headers, signal, key: other }: Options = {},
): Promise<Response> {
  const sent = other === undefined ? authorization() : `Bearer ${other}`;
  const response = await connected(
    fetch(path, {
      method,
      cache: "no-store",
      signal: signal ?? null,
      body: json === undefined ? (body ?? null) : JSON.stringify(json),
      headers: {
        Authorization: sent,
        ...(json !== undefined && { "Content-Type": "application/json" }),
        ...headers,
      },
    }),
    signal,
  );
  if (response.ok || response.status === 304) return response;
  if (response.status === 401 && sent === authorization()) setKey(null);
  throw ApiError.parse(response.status, await bodyOf(response));
}

export const bodyOf = (response: Response, signal?: AbortSignal): Promise<string> =>
  connected(response.text(), signal);

export async function call<T>(method: string, path: string, options: Options = {}): Promise<T> {
  return JSON.parse(await bodyOf(await request(method, path, options), options.signal));
}

/** Each page of a list, by following its cursor. */
export async function* pages<Page extends { next: string | null }>(
  path: string,
  options: Options = {},
): AsyncGenerator<Page> {
  const joint = path.includes("?") ? "&" : "?";
  for (let query = ""; ; ) {
    const page = await call<Page>("GET", path + query, options);
    yield page;
    if (typeof page.next !== "string") return;
    query = `${joint}cursor=${encodeURIComponent(page.next)}`;
  }
}

export const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));
