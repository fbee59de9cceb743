/**
 * Cells on their way to the server's queue: in order, each exactly once, and through a dropped
 * connection or a reload.
 */
import { signal } from "@preact/signals";
import { call, isRefusal, isTransient, sessionPath, sleep } from "../api/client";
import { serverLimits } from "../api/server";
import type { Execution } from "../api/types";
import { recall, remember } from "../base/storage";
import { randomId } from "../document/cell";
import { complain } from "../ui/toast";

const OUTPUT_CHARS = 50_000;
const RETRY_MS = 1000;
const RELOAD_MS = 60_000;

interface Letter {
  cell: string;
  tag: string;
  code: string;
  timeout_s: number;
  /** The execution that must succeed first. */
  after: string | null;
}

/** Zero for as long as the server allows. */
export const timeLimitSeconds = (): number => Number(recall("time-limit")) || 0;

export function setTimeLimit(seconds: number): void {
  remember("time-limit", String(seconds));
}

export const cancel = (session: string, execution: string): Promise<Execution> =>
  call("POST", `${sessionPath(session)}/executions/${encodeURIComponent(execution)}/cancel`);

const outboxes = new Map<string, Outbox>();

/** It goes on sending after its notebook has been closed. */
export function outboxOf(session: string): Outbox {
  const outbox = outboxes.get(session) ?? new Outbox(session);
  outboxes.set(session, outbox);
  return outbox;
}

export class Outbox {
  readonly letters = signal<Letter[]>([]);
  /** Hears of each execution that the server has accepted. */
  onAccepted: ((execution: Execution) => void) | null = null;
  private sending = false;

  constructor(private readonly session: string) {
    const name = `outbox.${session}`;
    const left = JSON.parse(recall(name) ?? "null");
    remember(name, null);
    if (left && Date.now() - left.at < RELOAD_MS) this.letters.value = left.letters;
    addEventListener("pagehide", () => {
      const letters = this.letters.peek();
      if (letters.length > 0) remember(name, JSON.stringify({ at: Date.now(), letters }));
    });
    void this.send();
  }

  /** `after` is for the first of them, if nothing else is waiting here. */
  post(cells: { id: string; source: string }[], after: string | null): void {
    const letters = cells.map(({ id, source }) => ({
      cell: id,
      tag: `notebook:${id}:${randomId()}`,
      code: source,
      timeout_s: timeLimitSeconds(),
      after,
    }));
    this.letters.value = [...this.letters.peek(), ...letters];
    void this.send();
  }

  /** Calls off that cell and those behind it, or all. */
  withdraw(cell?: string): void {
    const letters = this.letters.peek();
    const place = cell === undefined ? 0 : letters.findIndex((letter) => letter.cell === cell);
    if (place >= 0) this.letters.value = letters.slice(0, place);
  }

  private async send(): Promise<void> {
    if (this.sending) return;
    this.sending = true;
    for (let letter = this.letters.peek()[0]; letter; letter = this.letters.peek()[0]) {
      try {
        await this.accepted(letter, await this.submit(letter));
      } catch (error) {
        if (isWorthRetrying(error)) {
          await sleep(RETRY_MS);
        } else {
          this.withdraw();
          complain(error);
        }
      }
    }
    this.sending = false;
  }

  private async submit({ tag, code, timeout_s, after }: Letter): Promise<Execution> {
    const limits = await serverLimits();
    const execution = await call<Execution>("POST", `${sessionPath(this.session)}/execute`, {
      headers: { "Idempotency-Key": tag },
      json: {
        code,
        tag,
        after,
        timeout_s: Math.min(timeout_s, limits.max_timeout_s),
        max_output_chars: Math.min(OUTPUT_CHARS, limits.max_output_chars),
        allow_input: true,
        background: true,
      },
    });
    return { ...execution, code };
  }

  private async accepted(letter: Letter, execution: Execution): Promise<void> {
    const [first, next, ...others] = this.letters.peek();
    this.onAccepted?.(execution);
    if (first === letter)
      this.letters.value = next ? [{ ...next, after: execution.id }, ...others] : [];
    else await cancel(this.session, execution.id); // It was withdrawn on its way.
  }
}

/** A full server, unlike a full queue, may stay so: the person should hear of it. */
const isWorthRetrying = (error: unknown): boolean =>
  isRefusal(error, 429, 503)
    ? ["queue_full", "unavailable", "unknown"].includes(error.code)
    : isTransient(error);
