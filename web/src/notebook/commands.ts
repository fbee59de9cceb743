/** Everything that a key, a button or a menu can do. The keys are Jupyter's. */
import {
  ArrowDown,
  ArrowDownToLine,
  ArrowUp,
  ArrowUpToLine,
  BetweenHorizontalStart,
  ClipboardPaste,
  Code,
  Copy,
  Download,
  Eraser,
  FastForward,
  FolderOpen,
  Gauge,
  GitFork,
  Globe,
  Keyboard,
  type LucideIcon,
  Merge,
  Pause,
  PencilLine,
  Plus,
  RotateCcw,
  Scissors,
  Square,
  Trash2,
  Type,
  Undo2,
} from "lucide-preact";
import type { Session } from "../api/types";
import { go, LIST_ADDRESS } from "../base/route";
import type { Desk } from "../desk/desk";
import type { Cell } from "../document/cell";
import { writeFile } from "../document/ipynb";
import { cursorOf, isNumbered } from "../editor/editor";
import { chooseFile, deleteSession, forkSession, pauseSession, titleOf } from "../sessions/actions";
import { confirm } from "../ui/dialog";
import type { MenuItem } from "../ui/menu";
import { attempt, tell } from "../ui/toast";

export interface Command {
  label: string;
  icon?: LucideIcon;
  /** "Mod" is Command on a Mac and Ctrl elsewhere. A space separates keys pressed in turn. */
  keys?: string[];
  /** Whether the keys also work while typing in a cell. */
  whileTyping?: boolean;
  run(desk: Desk): unknown;
}

const sessionOf = (desk: Desk): Session => ({
  ...(desk.session.peek() as Session),
  state: desk.state.peek(),
});
const cellsOf = (desk: Desk): Cell[] => desk.notebook.cells.peek();

function runSelected({ runner, selection }: Desk): void {
  runner.run(selection.cells.peek());
}

function runAndAdvance(desk: Desk): void {
  const place = desk.editing.placeOf("below");
  const next = cellsOf(desk)[place];
  runSelected(desk);
  if (next) desk.selection.select(next);
  else desk.editing.insert(place, {}, "edit");
}

async function restart(desk: Desk): Promise<boolean> {
  const sure = await confirm({
    title: "Restart the kernel?",
    text: "All variables are lost, and whatever runs in the session stops. Files and cells stay.",
    verb: "Restart",
  });
  if (!sure) return false;
  await desk.runner.restart();
  tell("The kernel has restarted.");
  return true;
}

function download(desk: Desk): void {
  const file = new Blob([writeFile(desk.notebook.snapshot())], {
    type: "application/x-ipynb+json",
  });
  const href = URL.createObjectURL(file);
  const name = `${titleOf(sessionOf(desk))}.ipynb`;
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The fork has no history of its own, and has not run what guests send from now on. */
function fork(desk: Desk): Promise<void> {
  const earlier = new Set(cellsOf(desk).map(({ id }) => id));
  return forkSession(sessionOf(desk), () => {
    const notebook = desk.notebook.snapshot();
    const cells = notebook.cells
      .filter(({ id, guest }) => guest === null || earlier.has(id))
      .map((cell) => ({ ...cell, result: { ...cell.result, isInHistory: false } }));
    return { ...notebook, cells };
  });
}

function step({ selection }: Desk, by: number, how: "select" | "extendTo"): void {
  const cell = selection.neighbour(by);
  if (cell) selection[how](cell);
}

export const RUNNING = {
  advance: {
    label: "Run and go to the next cell",
    keys: ["Shift-Enter"],
    whileTyping: true,
    run: runAndAdvance,
  },
  stay: {
    label: "Run",
    keys: ["Mod-Enter", "Ctrl-Enter"],
    whileTyping: true,
    run(desk) {
      runSelected(desk);
      desk.selection.extendTo(desk.selection.current.peek());
    },
  },
  insert: {
    label: "Run and add a cell below",
    keys: ["Alt-Enter"],
    whileTyping: true,
    run(desk) {
      runSelected(desk);
      desk.editing.insert(desk.editing.placeOf("below"), {}, "edit");
    },
  },
  all: { label: "Run all", icon: FastForward, run: (desk) => desk.runner.run(cellsOf(desk)) },
  above: {
    label: "Run the cells above",
    icon: ArrowUpToLine,
    run: (desk) => desk.runner.run(cellsOf(desk).slice(0, desk.editing.placeOf("above"))),
  },
  below: {
    label: "Run from here",
    icon: ArrowDownToLine,
    run: (desk) => desk.runner.run(cellsOf(desk).slice(desk.editing.placeOf("above"))),
  },
  interrupt: {
    label: "Interrupt",
    icon: Square,
    keys: ["I I"],
    run: (desk) => desk.runner.interrupt(),
  },
  restart: { label: "Restart", icon: RotateCcw, keys: ["0 0"], run: restart },
  afresh: {
    label: "Restart and run all",
    icon: FastForward,
    run: async (desk) => (await restart(desk)) && desk.runner.run(cellsOf(desk)),
  },
} satisfies Record<string, Command>;

export const MOVING = {
  edit: {
    label: "Edit the cell",
    keys: ["Enter"],
    run: ({ selection }) => selection.select(selection.current.peek(), "edit"),
  },
  up: { label: "Previous cell", keys: ["K", "ArrowUp"], run: (desk) => step(desk, -1, "select") },
  down: { label: "Next cell", keys: ["J", "ArrowDown"], run: (desk) => step(desk, 1, "select") },
  extendUp: {
    label: "Select upwards",
    keys: ["Shift-K", "Shift-ArrowUp"],
    run: (desk) => step(desk, -1, "extendTo"),
  },
  extendDown: {
    label: "Select downwards",
    keys: ["Shift-J", "Shift-ArrowDown"],
    run: (desk) => step(desk, 1, "extendTo"),
  },
} satisfies Record<string, Command>;

export const CELLS = {
  addAbove: {
    label: "Add a cell above",
    icon: BetweenHorizontalStart,
    keys: ["A"],
    run: ({ editing }) => editing.insert(editing.placeOf("above"), {}, "command"),
  },
  addBelow: {
    label: "Add a cell below",
    icon: Plus,
    keys: ["B"],
    run: ({ editing }) => editing.insert(editing.placeOf("below"), {}, "command"),
  },
  remove: { label: "Delete", icon: Trash2, keys: ["D D"], run: ({ editing }) => editing.remove() },
  undo: {
    label: "Undo a delete or a merge",
    icon: Undo2,
    keys: ["Z"],
    run: ({ editing }) => editing.undo(),
  },
  redo: { label: "Redo", keys: ["Shift-Z"], run: ({ editing }) => editing.redo() },
  cut: {
    label: "Cut",
    icon: Scissors,
    keys: ["X"],
    run({ editing }) {
      editing.copy();
      editing.remove();
    },
  },
  copy: { label: "Copy", icon: Copy, keys: ["C"], run: ({ editing }) => editing.copy() },
  paste: {
    label: "Paste below",
    icon: ClipboardPaste,
    keys: ["V"],
    run: ({ editing }) => editing.paste("below"),
  },
  pasteAbove: {
    label: "Paste above",
    keys: ["Shift-V"],
    run: ({ editing }) => editing.paste("above"),
  },
  moveUp: {
    label: "Move up",
    icon: ArrowUp,
    keys: ["Mod-Shift-ArrowUp"],
    run: ({ editing }) => editing.move(-1),
  },
  moveDown: {
    label: "Move down",
    icon: ArrowDown,
    keys: ["Mod-Shift-ArrowDown"],
    run: ({ editing }) => editing.move(1),
  },
  code: {
    label: "Change to code",
    icon: Code,
    keys: ["Y"],
    run: ({ editing }) => editing.convert("code"),
  },
  markdown: {
    label: "Change to Markdown",
    icon: Type,
    keys: ["M"],
    run: ({ editing }) => editing.convert("markdown"),
  },
  raw: { label: "Change to raw text", keys: ["R"], run: ({ editing }) => editing.convert("raw") },
  join: {
    label: "Merge with the next",
    icon: Merge,
    keys: ["Shift-M"],
    run: ({ editing }) => editing.join(),
  },
  split: {
    label: "Split at the cursor",
    keys: ["Ctrl-Shift-Minus"],
    whileTyping: true,
    run({ editing, selection }) {
      const offset = cursorOf(selection.current.peek());
      if (offset !== undefined) editing.split(offset);
    },
  },
  editCopy: { label: "Edit a copy", icon: PencilLine, run: ({ editing }) => editing.editCopy() },
  clear: {
    label: "Clear output",
    icon: Eraser,
    run: ({ editing, selection }) => editing.clearOutputs(selection.cells.peek()),
  },
} satisfies Record<string, Command>;

export const HEADINGS = [1, 2, 3, 4, 5, 6].map(
  (level): Command => ({
    label: `Change to heading ${level}`,
    keys: [`${level}`],
    run: ({ editing }) => editing.makeHeading(level),
  }),
);

export const SHOWING = {
  fold: {
    label: "Fold or unfold the output",
    keys: ["O"],
    run({ selection }) {
      const isFolded = !selection.current.peek().isOutputFolded.peek();
      for (const cell of selection.cells.peek()) cell.isOutputFolded.value = isFolded;
    },
  },
  number: {
    label: "Line numbers",
    keys: ["L"],
    run(desk) {
      const isOn = !isNumbered(desk, desk.selection.current.peek());
      for (const cell of desk.selection.cells.peek()) cell.hasLineNumbers.value = isOn;
    },
  },
  numberAll: {
    label: "Line numbers in all cells",
    keys: ["Shift-L"],
    run(desk) {
      desk.hasLineNumbers.value = !desk.hasLineNumbers.peek();
      for (const cell of cellsOf(desk)) cell.hasLineNumbers.value = null;
    },
  },
} satisfies Record<string, Command>;

export const SESSION = {
  save: { label: "Save now", keys: ["Mod-S"], whileTyping: true, run: ({ saver }) => saver.save() },
  keys: {
    label: "Keyboard shortcuts",
    icon: Keyboard,
    keys: ["H"],
    run: ({ dialog }) => (dialog.value = "keys"),
  },
  limits: {
    label: "Time and memory limits",
    icon: Gauge,
    run: ({ dialog }) => (dialog.value = "limits"),
  },
  hosts: { label: "Allowed hosts", icon: Globe, run: ({ dialog }) => (dialog.value = "hosts") },
  clear: {
    label: "Clear all outputs",
    icon: Eraser,
    run: (desk) => desk.editing.clearOutputs(cellsOf(desk).filter((cell) => cell.isRunnable)),
  },
  open: { label: "Open .ipynb", icon: FolderOpen, run: chooseFile },
  download: { label: "Download .ipynb", icon: Download, run: download },
  pause: {
    label: "Pause session",
    icon: Pause,
    run: (desk) => pauseSession(sessionOf(desk)),
  },
  fork: {
    label: "Fork",
    icon: GitFork,
    run: fork,
  },
  remove: {
    label: "Delete session",
    icon: Trash2,
    run: async (desk) => (await deleteSession(sessionOf(desk))) && go(LIST_ADDRESS),
  },
} satisfies Record<string, Command>;

export const perform = (desk: Desk, command: Command): Promise<void> =>
  attempt(() => command.run(desk));

export const IS_MAC = /Mac|iPhone|iPad/.test(navigator.platform);

export function spell(keys: string): string {
  const names: Record<string, string> = {
    Mod: IS_MAC ? "⌘" : "Ctrl",
    ArrowUp: "↑",
    ArrowDown: "↓",
    Minus: "−",
  };
  return keys.replace(/\w+/g, (name) => names[name] ?? name).replaceAll("-", " ");
}

export function menuItem(desk: Desk, command: Command): MenuItem {
  const { label, icon, keys } = command;
  return { label, icon, hint: keys?.[0] && spell(keys[0]), run: () => perform(desk, command) };
}
