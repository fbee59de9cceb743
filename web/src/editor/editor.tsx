/** A cell's source. Only cells near the screen have a CodeMirror; the rest show plain text. */
import {
  Annotation,
  Compartment,
  EditorState,
  type Extension,
  Transaction,
} from "@codemirror/state";
import { EditorView, lineNumbers, placeholder } from "@codemirror/view";
import { computed } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Desk } from "../desk/desk";
import type { Cell } from "../document/cell";
import { behaviour, markdownMode, named, pythonMode, recordMode } from "./setup";
import "./editor.css";

const mode = new Compartment();
const gutter = new Compartment();
const fromOutside = Annotation.define<boolean>();
const views = new WeakMap<Cell, EditorView>();
/** The cursor and the undo history outlive the view. */
const states = new WeakMap<Cell, EditorState>();

const withPlainBreaks = (text: string): string => text.replace(/\r\n?/g, "\n");

function newState({ notebook, selection }: Desk, cell: Cell): EditorState {
  function cross(step: number): boolean {
    const next = selection.neighbour(step, cell);
    const isRendered = next?.type.peek() === "markdown" && !next.isOpen.peek();
    if (next) selection.select(next, isRendered ? "command" : step > 0 ? 0 : Infinity);
    return next !== undefined;
  }
  return EditorState.create({
    doc: cell.source.peek(),
    extensions: [
      mode.of([]),
      gutter.of([]),
      behaviour({ cross, escape: () => selection.select(cell) }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions.some((change) => change.annotation(fromOutside)))
          notebook.edit(cell, { source: state.doc.toString() });
      }),
    ],
  });
}

/** Changes only what differs, so that the cursor stays where it is. */
function show(view: EditorView, source: string): void {
  const [old, text] = [view.state.doc.toString(), withPlainBreaks(source)];
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let [from, tail] = [0, 0];
  while (from < shorter && old[from] === text[from]) from++;
  while (from + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  view.dispatch({
    changes: { from, to: old.length - tail, insert: text.slice(from, text.length - tail) },
    annotations: [fromOutside.of(true), Transaction.addToHistory.of(false)],
  });
}

function modeOf(desk: Desk, cell: Cell): Extension {
  if (cell.guest) return recordMode(cell.guest.kind === "python");
  if (cell.type.peek() === "code")
    return [pythonMode(desk.id), placeholder("Type Python, then press Shift-Enter")];
  return named(cell.type.peek() === "raw" ? "Raw text" : "Markdown");
}

export const isNumbered = (desk: Desk, cell: Cell): boolean =>
  cell.hasLineNumbers.value ?? desk.hasLineNumbers.value;

function mount(desk: Desk, cell: Cell, parent: HTMLElement): () => void {
  const view = new EditorView({ state: states.get(cell) ?? newState(desk, cell), parent });
  views.set(cell, view);
  const setMode = (extension: Extension) => view.dispatch({ effects: mode.reconfigure(extension) });
  const stops = [
    cell.source.subscribe((source) => show(view, source)),
    computed(() => isNumbered(desk, cell)).subscribe((isOn) =>
      view.dispatch({ effects: gutter.reconfigure(isOn ? lineNumbers() : []) }),
    ),
    cell.type.subscribe((type) => {
      setMode(modeOf(desk, cell));
      // Until its colours have been fetched, and if they cannot be, Markdown is plain text.
      if (type === "markdown")
        markdownMode().then(
          (loaded) => cell.type.peek() === type && setMode(loaded),
          () => {},
        );
    }),
  ];
  return () => {
    for (const stop of stops) stop();
    states.set(cell, view.state);
    views.delete(cell);
    view.destroy();
  };
}

export function focusEditor(cell: Cell, offset?: number): void {
  const view = views.get(cell);
  view?.focus();
  const anchor = Math.min(
    offset ?? view?.state.selection.main.head ?? 0,
    view?.state.doc.length ?? 0,
  );
  view?.dispatch({ selection: { anchor }, scrollIntoView: true });
}

/** As an offset into the cell's source, whose line breaks may be longer than the editor's. */
export function cursorOf(cell: Cell): number | undefined {
  const view = views.get(cell);
  if (!view?.hasFocus) return undefined;
  const { head } = view.state.selection.main;
  const line = view.state.doc.lineAt(head);
  const above = cell.source.peek().split(/(?<=\n|\r(?!\n))/, line.number - 1);
  return above.join("").length + head - line.from;
}

export function Editor({ desk, cell }: { desk: Desk; cell: Cell }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => mount(desk, cell, element.current as HTMLElement), [desk, cell]);
  return <div ref={element} />;
}

/** It takes the same room as the editor would. */
export function PlainSource({ cell }: { cell: Cell }) {
  return <pre>{`${cell.source.value}\n`}</pre>;
}
