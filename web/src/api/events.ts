/** A session's events. EventSource cannot send a key, so this reads them through fetch. */
import { isGone, request, sessionPath, sleep } from "./client";
import type { SessionEvent } from "./types";

export interface Follower {
  /** Unless `resumed`, events may have been missed before this point. */
  opened(resumed: boolean): void;
  event(event: SessionEvent): void;
  dropped(): void;
}

const SILENCE_MS = 45_000; // Three heartbeats.
const LONGEST_RETRY_MS = 3000;

async function* lines(body: ReadableStream<Uint8Array>, heard: () => void): AsyncGenerator<string> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let partial = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    heard();
    const [first, ...others] = decoder.decode(read.value, { stream: true }).split("\n");
    partial += first;
    for (const next of others) {
      yield partial;
      partial = next;
    }
  }
}

/** Reconnects and resumes, until the session ends or `signal` aborts. */
export async function follow(
  session: string,
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  let lastId: string | undefined;
  let retryMs = 0;
  let ended = false;

  async function read(connection: AbortController, heard: () => void): Promise<void> {
    const { body } = await request("GET", `${sessionPath(session)}/events`, {
      headers: lastId === undefined ? {} : { "Last-Event-ID": lastId },
      signal: connection.signal,
    });
    if (body === null) return;
    retryMs = 0;
    follower.opened(lastId !== undefined);
    let fields: Record<string, string> = {};
    for await (const line of lines(body, heard)) {
      if (line !== "") {
        const colon = line.indexOf(":");
        fields[line.slice(0, colon)] = line.slice(colon + 1).trim();
        continue;
      }
      lastId = fields.id ?? lastId;
      ended ||= fields.event === "ended";
      if (fields.data !== undefined)
        follower.event({ type: fields.event, data: JSON.parse(fields.data) } as SessionEvent);
      fields = {};
    }
  }

  while (!signal.aborted && !ended) {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    let watchdog = setTimeout(hangUp, SILENCE_MS);
    signal.addEventListener("abort", hangUp);
    try {
      await read(connection, () => {
        clearTimeout(watchdog);
        watchdog = setTimeout(hangUp, SILENCE_MS);
      });
    } catch (error) {
      if (isGone(error)) return follower.event({ type: "ended", data: { reason: error.message } });
    } finally {
      hangUp();
      clearTimeout(watchdog);
      signal.removeEventListener("abort", hangUp);
    }
    if (signal.aborted || ended) return;
    follower.dropped();
    retryMs = Math.min(2 * retryMs + 200, LONGEST_RETRY_MS);
    await sleep(retryMs);
  }
}
