/** What came of running a cell. */
import type { Artifact, Execution, KernelState, Output, Prompt, Status } from "../api/types";
import { fieldsOf, isFields, stringsOf } from "../base/json";

export interface Run {
  id: string;
  created_at: string;
  /** "lost" if the server has no record of its end. */
  status: Status | "lost";
  duration_ms: number;
  /** Why the server ended it, if it did. */
  message: string;
  kernel_state: KernelState;
  lost_variables: string[];
  network_denied: string[];
  truncated: boolean;
  artifacts: Artifact[];
  artifacts_truncated: boolean;
  /** The run stays on record, or the history would bring its outputs back. */
  cleared: boolean;
}

export interface Result {
  /** Null for outputs that came in a file. */
  run: Run | null;
  count: number | null;
  outputs: Output[];
  /** The same, with numbers exactly as a file had them. */
  exactOutputs?: unknown[];
  prompt?: Prompt | null;
  /** Whether it came from this session's history, which can give it again. */
  isInHistory?: boolean;
}

export const NO_RESULT: Result = { run: null, count: null, outputs: [] };

export const isUnfinished = (run: { status: string } | null): boolean =>
  run?.status === "queued" || run?.status === "running";

/** From an execution, or from a stored document, where anyone may have written anything. */
export function runOf(value: unknown): Run | null {
  if (!isFields(value) || typeof value.id !== "string") return null;
  const artifacts = Array.isArray(value.artifacts) ? value.artifacts.map(fieldsOf) : [];
  const message = value.status === "error" ? "" : (fieldsOf(value.error).message ?? value.message);
  return {
    id: value.id,
    created_at: String(value.created_at),
    status: String(value.status) as Status,
    duration_ms: Number(value.duration_ms) || 0,
    message: typeof message === "string" ? message : "",
    kernel_state: String(value.kernel_state) as KernelState,
    lost_variables: stringsOf(value.lost_variables),
    network_denied: stringsOf(value.network_denied),
    truncated: value.truncated === true,
    artifacts: artifacts.map(({ path, size, mime_type, change }) => ({
      path: String(path),
      size: Number(size) || 0,
      mime_type: String(mime_type),
      change: String(change) as Artifact["change"],
    })),
    artifacts_truncated: value.artifacts_truncated === true,
    cleared: value.cleared === true,
  };
}

export function resultOf(execution: Execution): Result {
  const { execution_count: count, outputs, prompt = null } = execution;
  return { run: runOf(execution), count, outputs, prompt, isInHistory: true };
}

export function cleared({ run }: Result): Result {
  return { ...NO_RESULT, run: run && { ...run, artifacts: [], truncated: false, cleared: true } };
}

/** `heard`, but with the objects of `held` for outputs that are alike, which are then not redrawn. */
export function reusing(held: Result, heard: Result): Result {
  if (held === heard) return held;
  const outputs = heard.outputs.map((output, index) => {
    const old = held.outputs[index];
    const isComparable = old !== undefined && old !== output && "data" in old;
    return isComparable && JSON.stringify(old) === JSON.stringify(output) ? old : output;
  });
  return { ...heard, outputs };
}

export const isFinal = (run: Run | null): boolean => !isUnfinished(run) && run?.status !== "lost";

const progressOf = (run: Run): number =>
  [!isUnfinished(run), isFinal(run), run.cleared].filter(Boolean).length;

/** The later of two accounts of a cell. */
export function later(held: Result, heard: Result): Result {
  if (held.run === null) return heard;
  if (heard.run === null) return held;
  if (held.run.id !== heard.run.id)
    return held.run.created_at > heard.run.created_at ? held : heard;
  return progressOf(heard.run) > progressOf(held.run) ? heard : held;
}
