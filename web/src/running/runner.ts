/** What a person can ask of the kernel. */
import { computed } from "@preact/signals";
import { call, isRefusal, request, sessionPath } from "../api/client";
import { serverLimits } from "../api/server";
import type { Execution } from "../api/types";
import { type Cell, cellOfTag } from "../document/cell";
import type { Notebook } from "../document/notebook";
import { cleared, isUnfinished, resultOf } from "../document/result";
import type { History } from "./history";
import { cancel, type Outbox, outboxOf } from "./outbox";

const MORE_CHARS = 2_000_000;

export class Runner {
  /** The ids of the cells that have not reached the server. */
  readonly unsent = computed(() => new Set(this.outbox.letters.value.map(({ cell }) => cell)));
  /** The notebook's own executions that are queued or running. */
  readonly own = computed(() => this.history.unfinished.value.filter(({ tag }) => cellOfTag(tag)));
  private readonly outbox: Outbox;
  private readonly path: string;
  /** What a restart has ended, which the events may have yet to tell. */
  private restarted = new Set<string>();

  constructor(
    private readonly session: string,
    private readonly notebook: Notebook,
    private readonly history: History,
  ) {
    this.path = sessionPath(session);
    this.outbox = outboxOf(session);
    this.outbox.onAccepted = (execution) => history.accepted(execution);
  }

  close(): void {
    this.outbox.onAccepted = null;
  }

  /** As in Jupyter, a cell that fails calls off those that wait behind it. */
  run(cells: Cell[]): void {
    for (const cell of cells) {
      cell.isOpen.value = false;
      if (cell.isRunnable && isBlank(cell) && cell.result.peek().count !== null)
        this.notebook.edit(cell, { result: cleared(cell.result.peek()) });
    }
    const sent = cells.filter((cell) => cell.isRunnable && !isBlank(cell));
    if (sent.length === 0) return;
    this.outbox.post(
      sent.map((cell) => cell.data.peek()),
      this.own.peek().findLast(({ id }) => !this.restarted.has(id))?.id ?? null,
    );
  }

  /** The queue goes first, or the next cell could start in between. */
  async interrupt(): Promise<void> {
    this.outbox.withdraw();
    const queued = this.own.peek().filter(({ status }) => status === "queued");
    await Promise.all(queued.reverse().map(({ id }) => cancel(this.session, id)));
    await request("POST", `${this.path}/interrupt`);
  }

  async stop(cell: Cell): Promise<void> {
    this.outbox.withdraw(cell.id);
    const { run } = cell.result.peek();
    for (const id of [cell.queued.peek(), isUnfinished(run) && run?.id])
      if (id) await cancel(this.session, id);
  }

  async restart(): Promise<void> {
    this.outbox.withdraw();
    await request("POST", `${this.path}/restart`);
    this.restarted = new Set(this.own.peek().map(({ id }) => id));
  }

  async answer(cell: Cell, text: string): Promise<void> {
    const { run } = cell.result.peek();
    if (run === null) return;
    await request("POST", `${this.pathOf(run.id)}/input`, { json: { text } });
    this.history.answered(run.id);
  }

  async showMore(cell: Cell): Promise<void> {
    const id = cell.result.peek().run?.id ?? "";
    const chars = Math.min(MORE_CHARS, (await serverLimits()).max_output_chars);
    try {
      const whole = await call<Execution>("GET", `${this.pathOf(id)}?max_output_chars=${chars}`);
      if (cell.result.peek().run?.id === id)
        cell.result.value = resultOf({ ...whole, truncated: false });
    } catch (error) {
      if (!isRefusal(error, 404)) throw error;
      throw new Error("This session's history does not have that run. Run the cell again.");
    }
  }

  private pathOf(execution: string): string {
    return `${this.path}/executions/${encodeURIComponent(execution)}`;
  }
}

const isBlank = (cell: Cell): boolean => cell.source.peek().trim() === "";
