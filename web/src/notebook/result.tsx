/** What stands under a code cell. */
import { ChevronRight, Info, TriangleAlert } from "lucide-preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Prompt } from "../api/types";
import type { Desk } from "../desk/desk";
import type { Cell } from "../document/cell";
import { isUnfinished, type Run } from "../document/result";
import { Artifacts } from "../files/artifacts";
import { Refusals } from "../network/refusals";
import { Outputs } from "../output/outputs";
import { Button } from "../ui/button";
import { complain } from "../ui/toast";
import { explanationOf, partOutputs } from "./outcome";

interface Props {
  desk: Desk;
  cell: Cell;
}

function Explanation({ desk, cell, run }: Props & { run: Run }) {
  const text = explanationOf(run);
  if (text === "") return null;
  const isCalm =
    run.lost_variables.length === 0 && (run.status === "interrupted" || run.message === "");
  const canRaise = run.status === "out_of_memory" || (run.status === "timeout" && !cell.guest);
  const Icon = isCalm ? Info : TriangleAlert;
  return (
    <div class={isCalm ? "notice explanation muted" : "notice explanation warning"}>
      <Icon size={15} aria-hidden="true" />
      <p>{text}</p>
      {canRaise && <Button onClick={() => (desk.dialog.value = "limits")}>Change limits</Button>}
    </div>
  );
}

function Question({ desk, cell, prompt }: Props & { prompt: Prompt }) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const typedIn = document.activeElement?.closest(".cm-content, input");
    const isBusyElsewhere = typedIn && desk.selection.current.peek().source.peek() !== "";
    if (!cell.guest && !isBusyElsewhere) input.current?.focus();
  }, []);
  // One field serves prompt after prompt, and must not uncover a password that was left in it.
  useLayoutEffect(() => input.current?.form?.reset(), [prompt.password]);

  function submit(event: Event): void {
    event.preventDefault();
    const field = input.current as HTMLInputElement;
    const { value, type } = field;
    field.value = ""; // At once, since the next prompt can come before the reply.
    desk.runner.answer(cell, value).catch((error) => {
      if (field.type === type) field.value ||= value;
      complain(error);
    });
  }
  return (
    <form class="question" onSubmit={submit}>
      <label>
        <span class={prompt.text ? "" : "visually-hidden"}>{prompt.text || "Input"}</span>
        <input
          ref={input}
          class="field"
          type={prompt.password ? "password" : "text"}
          autocomplete="off"
        />
      </label>
      <Button type="submit">Send</Button>
    </form>
  );
}

function Unfold({ desk, cell }: Props) {
  function unfold(): void {
    cell.isOutputFolded.value = false;
    desk.selection.select(cell);
  }
  return (
    <div>
      <Button icon={ChevronRight} onClick={unfold}>
        Show the output
      </Button>
    </div>
  );
}

export function CellResult({ desk, cell }: Props) {
  const result = cell.result.value;
  const { run, prompt } = result;
  const { shown, folded } = useMemo(() => partOutputs(result), [result]);
  const showMore =
    run?.truncated && !isUnfinished(run) ? () => desk.runner.showMore(cell) : undefined;
  return (
    <div class="cell-result">
      {shown.length > 0 &&
        (cell.isOutputFolded.value ? (
          <Unfold desk={desk} cell={cell} />
        ) : (
          <Outputs outputs={shown} session={desk.id} onShowMore={showMore} />
        ))}
      {prompt && <Question desk={desk} cell={cell} prompt={prompt} />}
      {run && <Explanation desk={desk} cell={cell} run={run} />}
      {run && !run.cleared && <Refusals desk={desk} hosts={run.network_denied} />}
      {folded.length > 0 && (
        <details class="whereabouts">
          <summary>Where it stopped</summary>
          <Outputs outputs={folded} />
        </details>
      )}
      {run && run.artifacts.length > 0 && (
        <Artifacts
          session={desk.id}
          artifacts={run.artifacts}
          truncated={run.artifacts_truncated}
        />
      )}
    </div>
  );
}
