/** Keeps a notebook and the server's document alike. It writes only over a version that it has merged. */
import { computed, signal } from "@preact/signals";
import {
  bodyOf,
  isGone,
  isRefusal,
  isTransient,
  messageOf,
  request,
  sessionPath,
} from "../api/client";
import type { Fields } from "../base/json";
import { type Cell, randomId, type Writing } from "./cell";
import { type Ancestry, draftName, draftsOf, forgetDraft, keepDraft } from "./draft";
import { type NotebookData, readNotebook, writeDocument } from "./ipynb";
import { type Notebook, UNWRITTEN } from "./notebook";

const PAUSE_MS = 600;
const LONGEST_WAIT_MS = 5000;
const RETRY_MS = 3000;

interface Stored {
  notebook: NotebookData;
  etag: string | null;
}

export interface SaverHooks {
  /** More to store beside the cells. */
  notes(): Fields;
  /** These hold this tab's side of a clash. */
  clashed(cells: Cell[]): void;
}

const writingOf = ({ cells }: NotebookData): Writing[] =>
  cells.map(({ id, type, source }) => ({ id, type, source }));

const ancestorOf = (theirs: NotebookData, { base, sent }: Ancestry): Writing[] =>
  sent !== null && sent.revision === theirs.notes.revision ? sent.cells : base;

/** Null if it is still the version `etag`. */
async function getDocument(session: string, etag: string | null): Promise<Stored | null> {
  let response: Response;
  try {
    response = await request("GET", `${sessionPath(session)}/document`, {
      headers: etag === null ? {} : { "If-None-Match": etag },
    });
  } catch (error) {
    if (isRefusal(error, 404) && error.code === "document_not_found") return null;
    throw error;
  }
  if (response.status === 304) return null;
  const text = await bodyOf(response);
  try {
    return { notebook: readNotebook(text), etag: etagOf(response) };
  } catch (error) {
    throw new Error(`This session's document cannot be opened: ${messageOf(error)}.`);
  }
}

/** A proxy that compresses a reply marks its ETag as weak, which If-Match would refuse. */
const etagOf = (response: Response) => response.headers.get("ETag")?.replace(/^W\//, "") ?? null;

async function putDocument(session: string, { notebook, etag }: Stored): Promise<string | null> {
  const condition: Record<string, string> =
    etag === null ? { "If-None-Match": "*" } : { "If-Match": etag };
  const response = await request("PUT", `${sessionPath(session)}/document`, {
    body: writeDocument(notebook),
    headers: { "Content-Type": "application/json", ...condition },
  });
  return etagOf(response);
}

/** For a session that has just been made, and that nobody else can have open. */
export async function seedDocument(session: string, notebook: NotebookData): Promise<void> {
  const inherited = await getDocument(session, null);
  await putDocument(session, { notebook, etag: inherited?.etag ?? null });
}

export class Saver {
  /** Why the last attempt failed. */
  readonly problem = signal<unknown>(null);
  /** The key may only watch, so edits stay in this browser. */
  readonly isReadOnly = signal(false);
  readonly isSaved = computed(() => this.notebook.edits.value === this.savedEdits.value);
  private readonly savedEdits = signal(0);
  private readonly draft: string;
  private adoptedDrafts: string[] = [];
  private ancestry: Ancestry = { base: writingOf(UNWRITTEN), sent: null };
  private etag: string | null = null;
  private mayBeBehind = false;
  private turn: Promise<void> = Promise.resolve();
  private timer: ReturnType<typeof setTimeout> | undefined;
  private waitingSince: number | null = null;
  private closed = false;

  constructor(
    private readonly session: string,
    private readonly notebook: Notebook,
    private readonly hooks: SaverHooks,
  ) {
    this.draft = draftName(session, randomId());
  }

  /** Returns the document's notes. */
  async load(): Promise<Fields> {
    const stored = await getDocument(this.session, null);
    const theirs = stored?.notebook ?? UNWRITTEN;
    if (stored) this.takeIn(stored);
    for (const { name, ancestry, notebook } of draftsOf(this.session)) {
      this.notebook.restore(ancestorOf(theirs, ancestry), notebook);
      this.ancestry.sent = ancestry.sent;
      this.adoptedDrafts.push(name);
    }
    this.notebook.edits.subscribe(() => this.isSaved.peek() || this.saveSoon());
    return theirs.notes;
  }

  /** The server's document may have changed. */
  refresh(): Promise<void> {
    this.mayBeBehind = true;
    return this.sync(false);
  }

  save(): Promise<void> {
    clearTimeout(this.timer);
    this.waitingSince = null;
    return this.sync(!this.isReadOnly.peek());
  }

  /** Returns whether the edits would outlive this tab. */
  secure(): boolean {
    if (this.isSaved.peek()) return true;
    const notebook = this.notebook.snapshot();
    const kept = keepDraft({ name: this.draft, ancestry: this.ancestry, notebook });
    if (kept) this.adoptedDrafts.splice(0).forEach(forgetDraft);
    return kept;
  }

  /** Makes one last attempt. */
  close(): Promise<void> {
    this.secure();
    this.closed = true;
    return this.save();
  }

  private saveSoon(): void {
    this.waitingSince ??= Date.now();
    const leftMs = this.waitingSince + LONGEST_WAIT_MS - Date.now();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.save(), Math.min(PAUSE_MS, leftMs));
  }

  private sync(mayWrite: boolean): Promise<void> {
    this.turn = this.turn.then(async () => {
      try {
        await this.pull();
        if (mayWrite) await this.write();
        if (mayWrite || this.isReadOnly.peek() || this.isSaved.peek()) this.problem.value = null;
      } catch (error) {
        this.failed(error);
      }
    });
    return this.turn;
  }

  private async write(): Promise<void> {
    while (!this.isSaved.peek() && !(await this.push())) {
      const refused = this.etag;
      await this.pull();
      if (this.etag === refused) throw new Error("A proxy changes the server's ETag headers.");
    }
  }

  private failed(error: unknown): void {
    if (isRefusal(error, 403) && error.code === "forbidden") this.isReadOnly.value = true;
    else this.problem.value = error;
    this.mayBeBehind = true; // A write may have arrived although its answer did not.
    if (isGone(error)) {
      this.forgetDrafts();
      return;
    }
    this.secure();
    if (this.closed || !(isTransient(error) || isRefusal(error, 429))) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.save(), RETRY_MS);
  }

  private async pull(): Promise<void> {
    if (!this.mayBeBehind) return;
    this.mayBeBehind = false;
    const stored = await getDocument(this.session, this.etag);
    if (stored) this.takeIn(stored);
  }

  private takeIn({ notebook, etag }: Stored): void {
    const rivals = this.notebook.merge(ancestorOf(notebook, this.ancestry), notebook);
    this.ancestry = { base: writingOf(notebook), sent: null };
    this.etag = etag;
    if (rivals.length > 0) this.hooks.clashed(rivals);
  }

  /** False if someone else has written first. */
  private async push(): Promise<boolean> {
    const edits = this.notebook.edits.peek();
    const notebook = this.notebook.snapshot();
    const sent = { revision: randomId(), cells: writingOf(notebook) };
    const earlier = this.ancestry.sent;
    notebook.notes = { ...notebook.notes, ...this.hooks.notes(), revision: sent.revision };
    this.ancestry.sent = sent;
    try {
      this.etag = await putDocument(this.session, { notebook, etag: this.etag });
    } catch (error) {
      if (!isRefusal(error, 412)) throw error;
      this.ancestry.sent = earlier;
      this.mayBeBehind = true;
      return false;
    }
    this.ancestry = { base: sent.cells, sent: null };
    this.savedEdits.value = edits;
    this.forgetDrafts();
    if (document.hidden) this.secure();
    return true;
  }

  private forgetDrafts(): void {
    [this.draft, ...this.adoptedDrafts.splice(0)].forEach(forgetDraft);
  }
}
