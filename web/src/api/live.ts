import type { ReadonlySignal } from "@preact/signals";
import type { Session } from "./types";

/** The open session, as the panels beside the notebook see it. */
export interface LiveSession {
  id: string;
  state: ReadonlySignal<Session["state"]>;
  /** Grows whenever the files may have changed. */
  filesVersion: ReadonlySignal<number>;
  /** Grows whenever the variables may have changed. */
  variablesVersion: ReadonlySignal<number>;
}
