import { Check, Clock, LoaderCircle, type LucideIcon, Minus, X } from "lucide-preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Desk } from "../desk/desk";
import type { Cell } from "../document/cell";
import type { Run } from "../document/result";
import { formatDuration } from "../ui/format";
import { STATUS_WORDS } from "./outcome";

export type Shown = Run["status"] | "skipped" | null;

const ICONS: Partial<Record<string, LucideIcon>> = {
  ok: Check,
  queued: Clock,
  running: LoaderCircle,
  skipped: Minus,
  interrupted: Minus,
};

export function statusOf(desk: Desk, cell: Cell): Shown {
  const { run } = cell.result.value;
  if (cell.type.value !== "code") return null;
  if (run?.status === "running") return "running";
  if (cell.queued.value !== null || desk.runner.unsent.value.has(cell.id)) return "queued";
  if (cell.skipped.value) return "skipped";
  return run === null || run.cleared ? null : run.status;
}

/** Counts on from what the server last said, because its clock need not agree with ours. */
function Stopwatch({ run }: { run: Run }) {
  const started = useMemo(() => performance.now() - run.duration_ms, [run.id]);
  const [elapsedMs, setElapsed] = useState(run.duration_ms);
  useEffect(() => {
    const timer = setInterval(() => setElapsed(performance.now() - started), 500);
    return () => clearInterval(timer);
  }, [started]);
  return (
    <>
      {elapsedMs < 1000
        ? ""
        : formatDuration(Math.floor(elapsedMs / 1000) * 1000).replace(".0", "")}
    </>
  );
}

export function CellStatus({ cell, status }: { cell: Cell; status: Shown }) {
  const { run } = cell.result.value;
  if (status === null) return null;
  const Icon = ICONS[status] ?? X;
  const word = status === "skipped" ? "Skipped" : (STATUS_WORDS[status] ?? status);
  const isTimed = run !== null && !["queued", "skipped", "lost"].includes(status);
  return (
    <span
      class="cell-status"
      title={isTimed ? `Sent ${new Date(run.created_at).toLocaleString()}` : undefined}
    >
      <Icon size={13} aria-hidden="true" />
      <span class={status === "ok" ? "visually-hidden" : ""}>{word}</span>
      {isTimed && (
        <span class="muted">
          {status === "running" ? <Stopwatch run={run} /> : formatDuration(run.duration_ms)}
        </span>
      )}
    </span>
  );
}
