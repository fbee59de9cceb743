/** An open session: its notebook, and everything that keeps that in step with the server. */

import { computed, signal } from "@preact/signals";
import { call, isRefusal, isTransient, sessionPath, sleep } from "../api/client";
import { follow } from "../api/events";
import type { Session, SessionEvent } from "../api/types";
import { fieldsOf } from "../base/json";
import { Notebook } from "../document/notebook";
import { Saver } from "../document/saver";
import { History } from "../running/history";
import { Runner } from "../running/runner";
import { sentenceOf } from "../ui/problem";
import { complain } from "../ui/toast";
import { Editing } from "./editing";
import { Selection } from "./selection";

const RETRY_MS = 1500;
/** A browser has six connections to a server, so a hidden tab that runs nothing gives its up. */
const HIDDEN_MS = 3000;

export class Desk {
  readonly notebook = new Notebook();
  readonly selection = new Selection(this.notebook);
  readonly editing = new Editing(this.notebook, this.selection);
  readonly saver: Saver;
  readonly history: History;
  readonly runner: Runner;

  readonly session = signal<Session | null>(null);
  readonly isLoaded = signal(false);

  readonly isOffline = signal(false);
  /** Why the session cannot be used any more, or could not be opened. */
  readonly ending = signal<string | null>(null);
  /** Grows whenever files or variables may have changed. */
  readonly revision = signal(0);
  readonly dialog = signal<"keys" | "limits" | "hosts" | null>(null);
  readonly hasLineNumbers = signal(false);

  readonly state = computed<Session["state"]>(() => {
    if (this.history.unfinished.value.some(({ kind }) => kind === "cell")) return "busy";
    return this.session.value?.state === "paused" ? "paused" : "idle";
  });

  private readonly closing = new AbortController();
  private readonly fetches = { begun: 0, shown: 0 };
  private following: AbortController | null = null;
  private hiddenTimer: ReturnType<typeof setInterval> | undefined;

  constructor(readonly id: string) {
    const { notebook, selection } = this;
    this.saver = new Saver(id, notebook, {
      notes: () =>
        notebook.leansOnHistory() ? {} : { history: { session: id, cursor: this.history.cursor } },
      clashed: (rivals) => {
        const own = rivals.find((rival) => rival.rivalOf.peek() === selection.current.peek().id);
        const isTyping = document.activeElement?.matches(".cm-content");
        if (own) selection.select(own, isTyping ? own.source.peek().length : "command");
      },
    });
    this.history = new History(id, this.closing.signal, {
      changed: (executions) => notebook.absorb(executions),
      caughtUp: () => notebook.settle((execution) => this.history.isActive(execution)),
      failed: (error) => isTransient(error) || complain(error),
    });
    this.runner = new Runner(id, notebook, this.history);
    void this.open();
  }

  close(): void {
    this.closing.abort();
    this.runner.close();
    this.stopFollowing();
    if (this.isLoaded.peek()) void this.saver.close();
  }

  /** A failure is left for the stream of events to report. */
  async refreshSession(): Promise<void> {
    if (this.ending.peek() === null) await this.fetchSession().catch(() => {});
  }

  private async fetchSession(): Promise<void> {
    const turn = ++this.fetches.begun;
    const session = await call<Session>("GET", sessionPath(this.id));
    if (turn < this.fetches.shown) return; // A later one has overtaken it.
    this.fetches.shown = turn;
    this.session.value = session;
  }

  private async open(): Promise<void> {
    const { signal } = this.closing;
    while (!signal.aborted && !this.isLoaded.peek()) {
      try {
        await this.fetchSession();
        const read = fieldsOf((await this.saver.load()).history);
        if (read.session === this.id && typeof read.cursor === "string")
          this.history.cursor = read.cursor;
        this.isLoaded.value = true;
      } catch (error) {
        if (!isTransient(error)) return this.end(error);
        this.isOffline.value = true;
        await sleep(RETRY_MS);
      }
    }
    if (signal.aborted) return;
    addEventListener("beforeunload", (event) => this.saver.secure() || event.preventDefault(), {
      signal,
    });
    document.addEventListener("visibilitychange", () => this.onVisibility(), { signal });
    this.onVisibility();
  }

  private end(error: unknown): void {
    this.ending.value = isRefusal(error, 404)
      ? "There is no such session, or it belongs to another key."
      : sentenceOf(error);
  }

  private onVisibility(): void {
    clearInterval(this.hiddenTimer);
    if (!document.hidden) {
      this.startFollowing();
      return;
    }
    this.saver.secure();
    void this.saver.save();
    this.hiddenTimer = setInterval(() => {
      if (this.runner.own.peek().length === 0) this.stopFollowing();
    }, HIDDEN_MS);
  }

  private startFollowing(): void {
    if (this.following || this.ending.peek() !== null) return;
    this.following = new AbortController();
    const opened = (resumed: boolean) => {
      this.isOffline.value = false;
      if (resumed)
        this.revision.value++; // What failed to load meanwhile is asked for again.
      else this.catchUp();
      if (!this.saver.isSaved.peek()) void this.saver.save();
    };
    const dropped = () => (this.isOffline.value = true);
    void follow(
      this.id,
      { opened, dropped, event: (event) => this.hear(event) },
      this.following.signal,
    );
  }

  private stopFollowing(): void {
    clearInterval(this.hiddenTimer);
    this.following?.abort();
    this.following = null;
  }

  private catchUp(): void {
    this.revision.value++;
    void this.refreshSession();
    void this.saver.refresh();
    void this.history.catchUp();
  }

  private hear(event: SessionEvent): void {
    switch (event.type) {
      case "gap":
        this.catchUp();
        break;
      case "ended":
        this.ending.value = sentenceOf(event.data.reason);
        this.history.abandon();
        break;
      case "file":
        this.revision.value++;
        break;
      case "session":
        if (event.data.change === "document") void this.saver.refresh();
        else void this.refreshSession().then(() => this.revision.value++);
        break;
      default:
        this.history.hear(event);
        if (event.type === "done") this.revision.value++;
    }
  }
}
