/** Joins a session's history and its events into one account, with nothing missed or doubled. */
import { signal } from "@preact/signals";
import { call, isRefusal, sessionPath, sleep } from "../api/client";
import type { Execution, SessionEvent } from "../api/types";
import { isUnfinished } from "../document/result";
import { appendOutput, textOf } from "../output/model";

const REDRAW_MS = 50;
const POLL_MS = 400;
const RETRY_MS = 1000;
const MOST_STREAMED_CHARS = 1_000_000;

/**
 * An execution that has not ended. Its outputs are built from events only if we have had all of
 * them. Otherwise a snapshot and the events around it could overlap, so an event just prompts a new
 * snapshot, which also bounds what a flood can make us hold.
 */
interface Active {
  execution: Execution;
  /** Null if it is followed by snapshots. */
  streamedChars: number | null;
  isStale: boolean;
  isPolled: boolean;
}

interface Page {
  executions: Execution[];
  dropped: number;
  next: string | null;
}

export interface HistoryHooks {
  /** Oldest first. */
  changed(executions: Execution[]): void;
  caughtUp(): void;
  failed(error: unknown): void;
}

export class History {
  /** Those that are queued or running, without their latest outputs. */
  readonly unfinished = signal<Execution[]>([]);
  /** How many of the oldest the server no longer has. */
  readonly dropped = signal(0);
  /** All that comes before this in the history has ended and been passed on. */
  cursor: string | null = null;
  private readonly active = new Map<string, Active>();
  private readonly ended = new Set<string>();
  private readonly undrawn = new Map<string, Execution>();
  /** Events that wait while the history is being read. */
  private held: SessionEvent[] | null = null;
  private readings = 0;

  constructor(
    private readonly session: string,
    private readonly signal: AbortSignal,
    private readonly hooks: HistoryHooks,
  ) {}

  isActive(id: string): boolean {
    return this.active.has(id);
  }

  /** For when events may have been missed. They must be flowing again by now. */
  async catchUp(): Promise<void> {
    const reading = ++this.readings;
    const isWanted = () => reading === this.readings && !this.signal.aborted;
    this.held = [];
    while (isWanted()) {
      try {
        await this.read(isWanted);
        break;
      } catch (error) {
        if (!isWanted()) return;
        if (isRefusal(error, 400) && this.cursor !== null) this.cursor = null;
        else this.hooks.failed(error);
        await sleep(RETRY_MS);
      }
    }
    if (!isWanted()) return;
    const held = this.held;
    this.held = null;
    for (const event of held) this.hear(event);
    this.draw();
    this.hooks.caughtUp();
  }

  hear(event: SessionEvent): void {
    if (this.held) {
      this.held.push(event);
    } else if (event.type === "queued" || event.type === "start" || event.type === "done") {
      this.note(event.data, event.type === "start");
    } else if (event.type !== "gap" && "execution_id" in event.data) {
      const active = this.active.get(event.data.execution_id);
      if (active) this.advance(active, event);
    }
  }

  /** The session has ended, so nothing more will be heard. */
  abandon(): void {
    this.readings++;
    this.active.clear();
    this.draw();
    this.hooks.caughtUp();
  }

  /** The answer to our own request, which may come before its event or after. */
  accepted(execution: Execution): void {
    if (!this.active.has(execution.id)) this.note(execution, false);
    this.draw();
  }

  /** No event says that a prompt has been answered. */
  answered(id: string): void {
    const active = this.active.get(id);
    if (active) void this.poll(active);
  }

  private async read(isWanted: () => boolean): Promise<void> {
    const missing = new Set(this.active.keys());
    let cursor = this.cursor;
    let allEnded = true;
    do {
      const query = cursor === null ? "" : `?cursor=${encodeURIComponent(cursor)}`;
      const page = await this.get<Page>(query);
      if (!isWanted()) return;
      this.dropped.value = page.dropped;
      for (const execution of page.executions) {
        missing.delete(execution.id);
        allEnded &&= !isUnfinished(execution);
        this.note(execution, false);
      }
      this.draw();
      cursor = page.next;
      if (allEnded) this.cursor = cursor ?? this.cursor;
    } while (cursor !== null);
    for (const id of missing) this.active.delete(id);
  }

  private get<T>(path: string): Promise<T> {
    return call("GET", `${sessionPath(this.session)}/executions${path}`, { signal: this.signal });
  }

  private note(execution: Execution, isStart: boolean): void {
    const { id, status } = execution;
    if (this.ended.has(id)) return;
    if (status === "queued" && this.active.get(id)?.execution.status === "running") return;
    if (isUnfinished(execution)) {
      const streamedChars = isStart ? 0 : null;
      this.active.set(id, { execution, streamedChars, isStale: false, isPolled: false });
    } else {
      this.active.delete(id);
      this.ended.add(id);
    }
    this.drawSoon(execution);
  }

  private advance(active: Active, event: SessionEvent): void {
    const { execution, streamedChars } = active;
    if (streamedChars === null || streamedChars > MOST_STREAMED_CHARS || event.type === "update") {
      void this.poll(active);
      return;
    }
    if (event.type === "output") {
      const { output } = event.data;
      if (output.output_type === "error") return; // `done` follows, and says what kind it is.
      active.execution = { ...execution, outputs: appendOutput(execution.outputs, output) };
      active.streamedChars = streamedChars + ("text" in output ? textOf(output.text).length : 0);
    } else if (event.type === "clear") {
      active.execution = { ...execution, outputs: [] };
    } else if (event.type === "prompt") {
      active.execution = { ...execution, prompt: event.data };
    }
    this.drawSoon(active.execution);

    if (execution.prompt && event.type === "output") this.answered(execution.id);
  }

  private async poll(active: Active): Promise<void> {
    const { id } = active.execution;
    const isWanted = () => this.active.get(id) === active && !this.signal.aborted;
    active.streamedChars = null;
    active.isStale = true;
    if (active.isPolled) return;
    active.isPolled = true;
    while (active.isStale && isWanted()) {
      active.isStale = false;
      const snapshot = await this.get<Execution>(`/${encodeURIComponent(id)}`).catch(() => null);
      if (snapshot === null) {
        active.isStale = true;
      } else if (isWanted() && isUnfinished(snapshot)) {
        active.execution = snapshot;
        this.drawSoon(snapshot);
      }
      await sleep(POLL_MS);
    }
    active.isPolled = false;
  }

  private drawSoon(execution: Execution): void {
    if (this.undrawn.size === 0) setTimeout(() => this.draw(), REDRAW_MS);
    this.undrawn.set(execution.id, execution);
    if (!isUnfinished(execution) && this.active.size === 0 && !this.held) this.draw();
  }

  private draw(): void {
    const executions = [...this.undrawn.values()];
    this.undrawn.clear();
    this.unfinished.value = [...this.active.values()].map(({ execution }) => execution);
    if (executions.length > 0) this.hooks.changed(executions);
  }
}
