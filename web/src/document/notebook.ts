/** The cells of one session, and what the history has to say about them. */
import { batch, computed, signal } from "@preact/signals";
import type { Execution } from "../api/types";
import { type Fields, stringsOf } from "../base/json";
import { Cell, type CellData, cellData, cellOfTag, type Writing } from "./cell";
import { blankNotebook, type NotebookData } from "./ipynb";
import { merge } from "./merge";
import { isFinal, isUnfinished, later, type Result, resultOf, reusing } from "./result";

/** What every tab shows of a session that has no document, so their first edits can be merged. */
export const UNWRITTEN = blankNotebook([cellData({ id: "first" })]);

function guestCell(execution: Execution): CellData {
  const kind = execution.kind === "cell" ? (execution.language ?? "python") : "command";
  return cellData({
    id: execution.id,
    source: execution.code ?? execution.command ?? "",
    guest: { kind, kernel: execution.kernel ?? "main" },
  });
}

/** A server that was killed forgets what a cell had printed, but we may have seen it. */
function keepingOutputs(held: Result, heard: Result): Result {
  const forgot = heard.run?.status === "crashed" && heard.outputs.length <= 1;
  if (!forgot) return heard;
  return { ...heard, count: held.count, outputs: [...held.outputs, ...heard.outputs] };
}

export class Notebook {
  readonly cells = signal(UNWRITTEN.cells.map((data) => new Cell(data)));
  /** Counts the changes that are worth saving. Watching a guest is not one. */
  readonly edits = signal(0);
  /** Guests' cells that were deleted, and that the history must not bring back. */
  private readonly dismissed = new Set<string>();
  private rest: Fields = UNWRITTEN.rest;
  private readonly byId = computed(() => new Map(this.cells.value.map((cell) => [cell.id, cell])));
  /** Runs of cells that are not here: deleted ones, and those that another tab has yet to save. */
  private readonly strays = new Map<string, Execution>();

  find(id: string): Cell | undefined {
    return this.byId.value.get(id);
  }

  touch(): void {
    this.edits.value = this.edits.peek() + 1;
  }

  edit(cell: Cell, change: Partial<CellData>): void {
    batch(() => {
      cell.assign({ ...cell.data.peek(), ...change });
      this.touch();
    });
  }

  /** Adds, removes or moves cells. */
  arrange(cells: Cell[]): void {
    const kept = new Set(cells);
    for (const cell of this.cells.peek())
      if (cell.guest && !kept.has(cell)) this.dismissed.add(cell.id);
    batch(() => {
      this.show(cells);
      this.touch();
    });
  }

  /** Whether the history has to be read from its start to fill in the stored document. */
  leansOnHistory(): boolean {
    return this.cells.peek().some((cell) => cell.guest && cell.result.peek().isInHistory);
  }

  snapshot(): NotebookData {
    const cells = this.cells.peek().map((cell) => cell.data.peek());
    return { cells, rest: this.rest, notes: { dismissed: [...this.dismissed] } };
  }

  /** Takes in what changed from `base` to `theirs`. Returns this side's halves of any clashes. */
  merge(base: Writing[], theirs: NotebookData): Cell[] {
    const ours = this.snapshot().cells;
    const known = new Set([...ours, ...theirs.cells].map(({ id }) => id));
    const deleted = this.dismiss(theirs.notes);
    this.rest = theirs.rest;
    this.adopt(merge([...base, ...deleted], ours, theirs.cells));
    return this.cells.peek().filter((cell) => cell.rivalOf.peek() && !known.has(cell.id));
  }

  /** Takes up the edits that a closed tab made to `base`. */
  restore(base: Writing[], draft: NotebookData): void {
    const deleted = this.dismiss(draft.notes);
    const cells = draft.cells.map((cell) => ({
      ...cell,
      result: this.find(cell.id)?.result.peek() ?? cell.result,
    }));
    this.adopt(merge([...base, ...deleted], cells, this.snapshot().cells));
    this.touch();
  }

  /** Takes in executions, oldest first. Hearing of one again does no harm. */
  absorb(executions: Execution[]): void {
    batch(() => {
      this.admitGuests(executions);
      for (const execution of executions) {
        const id = cellOfTag(execution.tag) ?? execution.id;
        const cell = this.find(id);
        if (cell) this.record(cell, execution);
        else this.strays.set(id, execution);
      }
    });
  }

  /** Gives up on runs that are under way here, but not on the server. */
  settle(isActive: (execution: string) => boolean): void {
    for (const cell of this.cells.peek()) {
      const queued = cell.queued.peek();
      if (queued !== null && !isActive(queued)) {
        cell.queued.value = null;
        cell.skipped.value = true;
      }
      const result = cell.result.peek();
      if (result.run === null || !isUnfinished(result.run) || isActive(result.run.id)) continue;
      cell.result.value = { ...result, run: { ...result.run, status: "lost" }, prompt: null };
    }
  }

  /** Returns the guests here that the other side deleted, which it may never have saved. */
  private dismiss(notes: Fields): Writing[] {
    const ids = stringsOf(notes.dismissed).filter((id) => !this.dismissed.has(id));
    for (const id of ids) this.dismissed.add(id);
    return ids.flatMap((id) => this.find(id)?.data.peek() ?? []);
  }

  private adopt(merged: CellData[]): void {
    batch(() => {
      const cells = merged.map((data) => {
        const cell = this.find(data.id) ?? new Cell(data);
        cell.assign(data);
        return cell;
      });
      this.show(cells);
    });
  }

  private show(cells: Cell[]): void {
    this.cells.value = cells.length > 0 ? cells : [new Cell(cellData())];
    for (const cell of cells) {
      const stray = this.strays.get(cell.id);
      if (stray) this.record(cell, stray);
      this.strays.delete(cell.id);
    }
  }

  /** They go at the end, but above a last cell that the person has yet to run. */
  private admitGuests(executions: Execution[]): void {
    const guests = executions
      .filter(({ id, tag }) => !cellOfTag(tag) && !this.find(id) && !this.dismissed.has(id))
      .map((execution) => new Cell(guestCell(execution)));
    if (guests.length === 0) return;
    const cells = this.cells.peek();
    const last = cells.at(-1);
    const result = last?.result.peek();
    const isFresh = last?.isRunnable && !result?.run && !result?.count && !last.queued.peek();
    const place = isFresh ? cells.length - 1 : cells.length;
    this.cells.value = [...cells.slice(0, place), ...guests, ...cells.slice(place)];
  }

  private record(cell: Cell, execution: Execution): void {
    const held = cell.result.peek();
    const isQueued = execution.status === "queued";
    if (isQueued) cell.queued.value = execution.id;
    else if (cell.queued.peek() === execution.id) cell.queued.value = null;

    const wasSkipped = execution.status === "interrupted" && execution.execution_count === null;
    const isLatest = execution.created_at >= (held.run?.created_at ?? "");
    if (cell.guest === null && held.run?.id !== execution.id && (isQueued || wasSkipped)) {
      cell.skipped.value = wasSkipped && isLatest;
      return;
    }
    const heard = resultOf(execution);
    const isNews = held.run?.id === execution.id && !isFinal(held.run);
    const result = isNews ? keepingOutputs(held, heard) : later(held, heard);
    if (result === held) return;
    cell.result.value = reusing(held, result);
    cell.skipped.value = false;
    if (cell.isRunnable && !isUnfinished(execution)) this.touch();
  }
}
