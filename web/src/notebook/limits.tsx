import { useSignal } from "@preact/signals";
import { call, messageOf, sessionPath } from "../api/client";
import { serverLimits } from "../api/server";
import type { Desk } from "../desk/desk";
import { setTimeLimit, timeLimitSeconds } from "../running/outbox";
import { Button } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { Problem } from "../ui/problem";

async function apply(desk: Desk, form: FormData): Promise<void> {
  const seconds = Number(form.get("seconds"));
  const memory_mb = Number(form.get("memory"));
  const { max_timeout_s, max_memory_mb } = await serverLimits();
  if (seconds > max_timeout_s)
    throw new Error(`This server lets a cell run for ${max_timeout_s} seconds at most.`);
  if (memory_mb > max_memory_mb)
    throw new Error(`This server gives a session ${max_memory_mb} MiB at most.`);
  if (memory_mb !== desk.session.peek()?.limits.memory_mb)
    await call("PATCH", sessionPath(desk.id), { json: { limits: { memory_mb } } });
  setTimeLimit(seconds);
}

export function LimitsDialog({ desk, onClose }: { desk: Desk; onClose: () => void }) {
  const problem = useSignal("");
  function submit(event: Event): void {
    event.preventDefault();
    apply(desk, new FormData(event.target as HTMLFormElement)).then(
      onClose,
      (error) => (problem.value = messageOf(error)),
    );
  }
  return (
    <Dialog title="Time and memory limits" onClose={onClose}>
      <form class="settings" onSubmit={submit}>
        <label>
          Time for a cell, in seconds
          <input
            class="field"
            name="seconds"
            type="number"
            min="0"
            step="any"
            placeholder="As long as the server allows"
            autofocus
            defaultValue={String(timeLimitSeconds() || "")}
          />
        </label>
        <p class="muted">For the cells that you run from this browser.</p>
        <label>
          Memory, in MiB
          <input
            class="field"
            name="memory"
            type="number"
            min="32"
            required
            defaultValue={String(desk.session.peek()?.limits.memory_mb)}
          />
        </label>
        <p class="muted">For this session, whoever runs code in it.</p>
        {problem.value && <Problem error={problem.value} />}
        <div class="dialog-buttons">
          <Button onClick={onClose}>Cancel</Button>
          <Button kind="primary" type="submit">
            Apply
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
