/** Changes to the list of cells. Those that remove something can be undone. */

import { fieldsOf } from "../base/json";
import { Cell, type CellData, cellData, randomId } from "../document/cell";
import { asPython } from "../document/ipynb";
import type { Notebook } from "../document/notebook";
import { cleared, isUnfinished } from "../document/result";
import { counted } from "../ui/format";
import { tell } from "../ui/toast";
import type { Focus, Selection } from "./selection";

let clipboard: CellData[] = [];

interface Change {
  undo(): void;
  /** Works on the cells as they are by then, so that no typing is lost. */
  redo(): void;
}

export class Editing {
  private readonly done: Change[] = [];
  private undone: Change[] = [];

  constructor(
    private readonly notebook: Notebook,
    private readonly selection: Selection,
  ) {}

  private get all(): Cell[] {
    return this.notebook.cells.peek();
  }

  private get selected(): Cell[] {
    return this.selection.cells.peek();
  }

  /** Where the selection starts, or where what follows it does. */
  placeOf(side: "above" | "below"): number {
    const start = this.all.indexOf(this.selected[0] as Cell);
    return side === "above" ? start : start + this.selected.length;
  }

  insert(place: number, data: Partial<CellData>, focus: Focus): void {
    const cell = new Cell(cellData(data));
    this.put(place, [cell]);
    this.selection.select(cell, focus);
  }

  remove(): void {
    const removed = this.selected;
    this.undone = [];
    this.discard(removed);
    const change = this.done.at(-1);
    if (removed.some((cell) => cell.source.peek() !== ""))
      tell(`Deleted ${counted(removed.length, "cell")}.`, {
        label: "Undo",
        run: () => this.undo(change),
      });
  }

  undo(change = this.done.at(-1)): void {
    if (!change || !this.done.includes(change)) return;
    this.done.splice(this.done.indexOf(change), 1);
    this.undone.push(change);
    change.undo();
  }

  redo(): void {
    this.undone.pop()?.redo();
  }

  move(step: 1 | -1): void {
    const moved = this.selected;
    const place = this.placeOf("above") + step;
    const others = this.all.filter((cell) => !moved.includes(cell));
    if (place < 0 || place > others.length) return;
    this.notebook.arrange([...others.slice(0, place), ...moved, ...others.slice(place)]);
    this.selection.extendTo(this.selection.current.peek());
  }

  copy(): void {
    clipboard = this.selected.map((cell) => cell.data.peek());
  }

  paste(side: "above" | "below"): void {
    const pasted = clipboard.map((data) => {
      const result = { ...data.result, prompt: null };
      if (isUnfinished(result.run)) result.run = null;
      return new Cell({
        ...data,
        id: randomId(),
        source: asPython(data),
        guest: null,
        rivalOf: null,
        result,
      });
    });
    if (pasted[0] === undefined) return;
    this.put(this.placeOf(side), pasted);
    this.selection.select(pasted[0], "command", pasted.at(-1));
  }

  /** How a person takes over a guest's code. */
  editCopy(): void {
    const source = asPython(this.selection.current.peek().data.peek());
    const last = this.all.at(-1) as Cell;
    if (!last.isRunnable || last.source.peek() !== "") {
      this.insert(this.all.length, { source }, source.length);
      return;
    }
    this.notebook.edit(last, { source });
    this.selection.select(last, source.length);
  }

  convert(type: string): void {
    for (const cell of this.selected.filter((cell) => cell.isEditable)) {
      cell.isOpen.value = true;
      this.notebook.edit(cell, { type });
    }
  }

  makeHeading(level: number): void {
    this.convert("markdown");
    for (const cell of this.selected.filter((cell) => cell.isEditable)) {
      const text = cell.source.peek().replace(/^\s*#*[ \t]*/, "");
      this.notebook.edit(cell, { source: `${"#".repeat(level)} ${text}` });
    }
  }

  clearOutputs(cells: Cell[]): void {
    for (const cell of cells) {
      const result = cell.result.peek();
      if (!isUnfinished(result.run)) this.notebook.edit(cell, { result: cleared(result) });
    }
  }

  split(offset: number): void {
    const cell = this.selection.current.peek();
    const { type, source, rest } = cell.data.peek();
    const { attachments } = rest;
    this.notebook.edit(cell, { source: source.slice(0, offset).replace(/\r?\n$/, "") });
    const tail = source.slice(offset).replace(/^\r?\n/, "");
    this.insert(this.placeOf("below"), { type, source: tail, rest: { attachments } }, 0);
  }

  /** The selected cells, or a single one with the next. */
  join(): void {
    const next = this.selected.length === 1 ? this.selection.neighbour(1) : undefined;
    this.undone = [];
    this.merge(next ? [...this.selected, next] : this.selected);
  }

  settleClash(rival: Cell, kept: "this" | "other" | "both"): void {
    const original = this.notebook.find(rival.rivalOf.peek() ?? "");
    const loser = kept === "this" ? original : kept === "other" ? rival : undefined;
    this.notebook.edit(rival, { rivalOf: null });
    if (loser) this.done.push({ undo: this.takeOut([loser]), redo: () => this.discard([loser]) });
    this.selection.select(loser === rival ? (original ?? this.selection.current.peek()) : rival);
  }

  private discard(wanted: Cell[]): void {
    const cells = this.all.filter((cell) => wanted.includes(cell));
    if (cells[0] === undefined) return;
    const place = this.all.indexOf(cells[0]);
    this.done.push({ undo: this.takeOut(cells), redo: () => this.discard(cells) });
    this.selection.select(this.all[Math.min(place, this.all.length - 1)] as Cell);
  }

  private merge(wanted: Cell[]): void {
    const cells = this.all.filter((cell) => wanted.includes(cell));
    const [first, ...others] = cells;
    if (!first || others.length === 0 || !cells.every((cell) => cell.isEditable)) return;

    const before = first.data.peek();
    const source = cells.map((cell) => cell.source.peek()).join("\n\n");
    const attached = cells.flatMap((cell) =>
      Object.entries(fieldsOf(cell.rest.peek().attachments)),
    );
    const attachments = attached.length > 0 ? Object.fromEntries(attached) : undefined;
    this.notebook.edit(first, { source, rest: { ...before.rest, attachments } });
    const putBack = this.takeOut(others);
    const undo = () => {
      if (first.source.peek() === source) this.notebook.edit(first, { source: before.source });
      putBack();
    };
    this.done.push({ undo, redo: () => this.merge(cells) });
    this.selection.select(first);
  }

  private put(place: number, cells: Cell[]): void {
    this.notebook.arrange([...this.all.slice(0, place), ...cells, ...this.all.slice(place)]);
  }

  /** Takes out neighbouring cells, and returns what puts them back. */
  private takeOut(cells: Cell[]): () => void {
    const place = this.all.indexOf(cells[0] as Cell);
    const above = this.all[place - 1];
    this.notebook.arrange(this.all.filter((cell) => !cells.includes(cell)));
    return () => {
      const missing = cells.filter(({ id }) => !this.notebook.find(id));
      this.put(above && this.all.includes(above) ? this.all.indexOf(above) + 1 : place, missing);
      if (missing[0]) this.selection.select(missing[0]);
    };
  }
}
