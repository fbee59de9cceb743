/** Edits that the server does not have yet, kept in the browser for the next tab to take up. */
import { recall, remember, rememberedNames } from "../base/storage";
import type { Writing } from "./cell";
import { type NotebookData, readNotebook, storedCell } from "./ipynb";
import { NO_RESULT } from "./result";

/** The versions of the document from which this tab's may have grown. */
export interface Ancestry {
  /** The last that the server is known to have had. */
  base: Writing[];
  /** One that was sent after it, and may have arrived. */
  sent: { revision: string; cells: Writing[] } | null;
}

export interface Draft {
  name: string;
  ancestry: Ancestry;
  notebook: NotebookData;
}

export const draftName = (session: string, tab: string): string => `draft.${session}.${tab}`;

/** Outputs are left out: they are large, and the document or the history has them. */
export function keepDraft({ name, ancestry, notebook }: Draft): boolean {
  const cells = notebook.cells.map((cell) => storedCell({ ...cell, result: NO_RESULT }));
  const text = JSON.stringify({ cells, metadata: { warmcell: { ...notebook.notes, ancestry } } });
  return remember(name, text);
}

export function forgetDraft(name: string): void {
  remember(name, null);
}

export function draftsOf(session: string): Draft[] {
  return rememberedNames(draftName(session, "")).flatMap((name) => {
    const text = recall(name);
    if (text === null) return []; // Its own tab has just saved it.
    const notebook = readNotebook(text);
    return { name, notebook, ancestry: notebook.notes.ancestry as Ancestry };
  });
}
