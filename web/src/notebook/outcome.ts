/** How a run ended, in words for a person. */
import type { KernelState, Output } from "../api/types";
import { isUnfinished, type Result, type Run } from "../document/result";

export const STATUS_WORDS: Record<Run["status"], string> = {
  lost: "Unknown",
  queued: "Queued",
  running: "Running",
  ok: "Done",
  error: "Failed",
  timeout: "Timed out",
  interrupted: "Interrupted",
  out_of_memory: "Out of memory",
  out_of_disk: "Out of disk",
  crashed: "Crashed",
};

const BEFORE_THE_CELL: Partial<Record<KernelState, string>> = {
  restored: "The variables were restored from disk before this cell ran.",
  rolled_back: "The kernel had died, and its variables were rolled back before this cell ran.",
  reset: "This cell ran in a new kernel: the earlier variables and imports are gone.",
};

/** The server knows best what happened, but it words that for programs. */
function reword(message: string): string {
  return message
    .replace("raise `timeout_s`", "raise the time limit")
    .replace(/ \(`limits\.\w+`\)/g, "")
    .replace(/ Those in `lost_variables`[^.]*\./, "");
}

/** Empty if there is nothing to tell. */
export function explanationOf(run: Run): string {
  if (isUnfinished(run) || run.cleared) return "";
  if (run.status === "lost") return "This session has no record of how this run ended.";
  const happened = reword(run.message) || BEFORE_THE_CELL[run.kernel_state];
  const lost = run.lost_variables.join(", ");
  return [happened, lost && `These did not come back: ${lost}.`].filter(Boolean).join(" ");
}

/** When the server ends a run, its error is only of interest for where the code was. */
export function partOutputs({ run, outputs }: Result): { shown: Output[]; folded: Output[] } {
  const last = outputs.at(-1);
  if (!run?.message || last?.output_type !== "error") return { shown: outputs, folded: [] };
  const hasTraceback = Array.isArray(last.traceback) && last.traceback.length > 1;
  const folded = hasTraceback ? [{ ...last, ename: "", evalue: "" }] : [];
  return { shown: outputs.slice(0, -1), folded };
}
