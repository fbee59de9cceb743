import { batch, computed, effect, signal } from "@preact/signals";
import type { Cell } from "../document/cell";
import type { Notebook } from "../document/notebook";

/** In the editor at its own cursor or at an offset, or on the cell as a whole. */
export type Focus = "command" | "edit" | number;

export class Selection {
  /** What the keys act on. If another tab removes it, whichever takes its place. */
  readonly current = computed(() => {
    const cells = this.notebook.cells.value;
    const chosen = this.chosen.value;
    if (chosen && cells.includes(chosen)) return chosen;
    return cells.at(Math.min(this.place, cells.length - 1)) as Cell;
  });

  readonly cells = computed(() => {
    const all = this.notebook.cells.value;
    const here = all.indexOf(this.current.value);
    const there = this.anchor.value ? all.indexOf(this.anchor.value) : -1;
    if (there < 0) return [this.current.value];
    return all.slice(Math.min(here, there), Math.max(here, there) + 1);
  });

  /** Until the cell's view has carried it out. */
  readonly request = signal<{ cell: Cell; focus: Focus } | null>(null);

  private readonly chosen = signal<Cell | null>(null);
  private readonly anchor = signal<Cell | null>(null);
  private place = 0;

  constructor(private readonly notebook: Notebook) {
    effect(() => {
      this.place = notebook.cells.value.indexOf(this.current.value);
    });
  }

  /** For a cell that has the focus already. */
  follow(cell: Cell): void {
    if (cell !== this.current.peek()) this.choose(cell, null);
  }

  select(cell: Cell, focus: Focus = "command", anchor: Cell | null = null): void {
    batch(() => {
      const place = cell.isEditable ? focus : "command";
      if (place !== "command") cell.isOpen.value = true;
      this.choose(cell, anchor);
      this.request.value = { cell, focus: place };
    });
  }

  extendTo(cell: Cell): void {
    this.select(cell, "command", this.anchor.peek() ?? this.current.peek());
  }

  neighbour(step: number, of = this.current.peek()): Cell | undefined {
    const cells = this.notebook.cells.peek();
    return cells[cells.indexOf(of) + step];
  }

  choose(cell: Cell, anchor: Cell | null): void {
    batch(() => {
      this.chosen.value = cell;
      this.anchor.value = anchor;
    });
  }
}
