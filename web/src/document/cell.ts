import { computed, type Signal, signal } from "@preact/signals";
import type { Fields } from "../base/json";
import { NO_RESULT, type Result, reusing } from "./result";

/** Marks the record of an execution that another client sent. */
export interface Guest {
  /** A command, or the language of a cell. */
  kind: string;
  kernel: string;
}

/** What a person writes, and so what two tabs can disagree about. */
export interface Writing {
  id: string;
  /** "code", "markdown", "raw", or something that only another program knows. */
  type: string;
  source: string;
}

export interface CellData extends Writing {
  result: Result;
  guest: Guest | null;
  /** The cell of which this is a second version, because two tabs changed that at once. */
  rivalOf: string | null;
  /** Metadata, attachments and unknown fields, which pass through. */
  rest: Fields;
}

export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const cellData = (given: Partial<CellData> = {}): CellData => ({
  id: randomId(),
  type: "code",
  source: "",
  result: NO_RESULT,
  guest: null,
  rivalOf: null,
  rest: {},
  ...given,
});

/** Each part is a signal of its own, so a key press redraws nothing but its editor. */
export class Cell {
  readonly id: string;
  readonly guest: Guest | null;
  readonly type: Signal<string>;
  readonly source: Signal<string>;
  readonly result: Signal<Result>;
  readonly rivalOf: Signal<string | null>;
  readonly rest: Signal<Fields>;
  /** The execution that waits on the server. Until it starts, the last result stays. */
  readonly queued = signal<string | null>(null);
  /** Whether the last attempt to run it was called off. */
  readonly skipped = signal(false);

  /** Whether Markdown shows its source. */
  readonly isOpen = signal(false);
  readonly isOutputFolded = signal(false);
  /** Null follows the desk. */
  readonly hasLineNumbers = signal<boolean | null>(null);

  readonly data = computed<CellData>(() => ({
    id: this.id,
    type: this.type.value,
    source: this.source.value,
    result: this.result.value,
    guest: this.guest,
    rivalOf: this.rivalOf.value,
    rest: this.rest.value,
  }));

  constructor(data: CellData) {
    this.id = data.id;
    this.guest = data.guest;
    this.type = signal(data.type);
    this.source = signal(data.source);
    this.result = signal(data.result);
    this.rivalOf = signal(data.rivalOf);
    this.rest = signal(data.rest);
  }

  assign(data: CellData): void {
    this.type.value = data.type;
    this.source.value = data.source;
    this.result.value = reusing(this.result.peek(), data.result);
    this.rivalOf.value = data.rivalOf;
    this.rest.value = data.rest;
  }

  get isEditable(): boolean {
    return this.guest === null && isKnownType(this.type.value);
  }

  get isRunnable(): boolean {
    return this.guest === null && this.type.value === "code";
  }
}

export const isKnownType = (type: string): boolean => ["code", "markdown", "raw"].includes(type);

/** The cell that an execution is of, by the tag that the outbox gave it. */
export const cellOfTag = (tag: string | null): string | undefined =>
  tag?.match(/^notebook:([\w-]+):/)?.[1];
