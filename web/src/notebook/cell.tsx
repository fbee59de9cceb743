import { useComputed, useSignal } from "@preact/signals";
import { Bot, Play, Square, SquareTerminal, TriangleAlert } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { fieldsOf } from "../base/json";
import type { Desk } from "../desk/desk";
import { type Cell, type Guest, isKnownType } from "../document/cell";
import { Editor, focusEditor, PlainSource } from "../editor/editor";
import { Markdown } from "../output/markdown";
import { Button, IconButton } from "../ui/button";
import { Menu } from "../ui/menu";
import { attempt } from "../ui/toast";
import { CELLS, type Command, menuItem, perform, RUNNING } from "./commands";
import type { Nearness } from "./nearness";
import { CellResult } from "./result";
import { CellStatus, type Shown, statusOf } from "./status";

interface Props {
  desk: Desk;
  cell: Cell;
}

const TYPE_NAMES: Record<string, string> = {
  code: "Code cell",
  markdown: "Markdown cell",
  raw: "Raw cell",
};

function Tools({ desk, cell }: Props) {
  const isCode = cell.type.value === "code";
  const buttons = cell.guest
    ? [CELLS.editCopy, CELLS.remove]
    : [CELLS.addBelow, CELLS.moveUp, CELLS.moveDown, CELLS.remove];
  const groups: Command[][] = [
    [RUNNING.above, RUNNING.below],
    [CELLS.addAbove, CELLS.cut, CELLS.copy, CELLS.paste, CELLS.undo],
    cell.isEditable ? [isCode ? CELLS.markdown : CELLS.code, CELLS.join] : [],
    isCode ? [CELLS.clear] : [],
  ];
  return (
    <div class="cell-tools">
      {buttons.map((command) => (
        <IconButton
          key={command}
          icon={command.icon}
          label={command.label}
          onClick={() => perform(desk, command)}
        />
      ))}
      <Menu
        label="Cell actions"
        groups={() => groups.map((group) => group.map((command) => menuItem(desk, command)))}
      />
    </div>
  );
}

function Gutter({ desk, cell, status, isCurrent }: Props & { status: Shown; isCurrent: boolean }) {
  const isActive = status === "queued" || status === "running";
  const canRun = cell.isRunnable || (cell.type.value === "markdown" && cell.isOpen.value);
  const Icon = isActive ? Square : Play;
  function press(): void {
    if (isActive) void attempt(() => desk.runner.stop(cell));
    else desk.runner.run([cell]);
    desk.selection.choose(cell, null);
  }
  return (
    <div class="cell-gutter">
      {cell.type.value === "code" && <span class="cell-count">{cell.result.value.count}</span>}
      {(isActive || canRun) && (
        <button
          type="button"
          class="cell-run"
          aria-label={isActive ? "Stop" : "Run"}
          title={isActive ? "Stop" : "Run (Shift-Enter)"}
          tabIndex={isCurrent ? 0 : -1}
          onClick={press}
        >
          <Icon size={11} fill="currentColor" aria-hidden="true" />
        </button>
      )}
    </div>
  );
}

function Byline({ guest }: { guest: Guest }) {
  const isCommand = guest.kind === "command";
  const Icon = isCommand ? SquareTerminal : Bot;
  const what = isCommand ? "Command" : guest.kind === "bash" ? "Bash cell" : "Cell";
  return (
    <p class="cell-byline">
      <Icon size={13} aria-hidden="true" />
      {what} from another client{guest.kernel !== "main" && `, in kernel ${guest.kernel}`}
    </p>
  );
}

function Clash({ desk, cell }: Props) {
  const keep = (kept: "this" | "other" | "both") => () => desk.editing.settleClash(cell, kept);
  return (
    <div class="notice warning clash" role="alert">
      <TriangleAlert size={15} aria-hidden="true" />
      <p>Two tabs changed this cell at once. Both versions are here.</p>
      <Button onClick={keep("other")}>Keep the upper</Button>
      <Button onClick={keep("this")}>Keep the lower</Button>
      <Button onClick={keep("both")}>Keep both</Button>
    </div>
  );
}

function Prose({ desk, cell, isDrawn }: Props & { isDrawn: boolean }) {
  const source = cell.source.value;
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: Enter on the cell does the same.
    <div class="cell-prose" onDblClick={() => desk.selection.select(cell, "edit")}>
      {source.trim() === "" ? (
        <p class="muted">Double-click to write Markdown</p>
      ) : isDrawn ? (
        <Markdown
          source={source}
          attachments={fieldsOf(cell.rest.value.attachments)}
          session={desk.id}
        />
      ) : (
        source
      )}
    </div>
  );
}

export function CellView({ desk, cell, nearness }: Props & { nearness: Nearness }) {
  const { selection } = desk;
  const element = useRef<HTMLElement>(null);
  const near = useSignal(false);
  const wasNear = useRef(false);
  const isCurrent = useComputed(() => selection.current.value === cell).value;
  const isSelected = useComputed(() => selection.cells.value.includes(cell)).value;
  const request = useComputed(
    () => selection.request.value?.cell === cell && selection.request.value,
  ).value;
  const status = useComputed(() => statusOf(desk, cell)).value;
  const isNear = near.value || isCurrent;
  wasNear.current ||= isNear || !nearness.isCrowded();

  useEffect(() => nearness.watch(element.current as HTMLElement, near), []);
  useLayoutEffect(() => {
    if (!request) return;
    selection.request.value = null;
    if (request.focus === "command") {
      element.current?.focus({ preventScroll: true });
      element.current?.querySelector(".cell-input")?.scrollIntoView({ block: "nearest" });
    } else {
      focusEditor(cell, request.focus === "edit" ? undefined : request.focus);
    }
  }, [request]);

  function press(event: MouseEvent): void {
    const target = event.target as Element;
    if (target.closest(".cell-tools")) return;
    if (event.shiftKey && !isCurrent) {
      event.preventDefault();
      selection.extendTo(cell);
    } else {
      selection.choose(cell, null);
    }
  }

  const type = cell.type.value;
  const isProse = type === "markdown" && !cell.isOpen.value;
  const classes = [
    "cell",
    cell.guest && "guest",
    isCurrent && "current",
    isSelected && "selected",
    !isNear && nearness.isCrowded() && "far",
  ];
  return (
    <article
      ref={element}
      class={classes.filter(Boolean).join(" ")}
      data-type={type}
      data-status={status}
      aria-label={TYPE_NAMES[type] ?? "Cell"}
      aria-current={isCurrent}
      tabIndex={isCurrent ? 0 : -1}
      onFocusIn={() => selection.follow(cell)}
      onMouseDown={press}
    >
      {cell.rivalOf.value !== null && <Clash desk={desk} cell={cell} />}
      {cell.guest && <Byline guest={cell.guest} />}
      <div class="cell-input">
        {wasNear.current && (
          <Gutter desk={desk} cell={cell} status={status} isCurrent={isCurrent} />
        )}
        {!isKnownType(type) ? (
          <p class="notice muted">
            This cell is of a kind that is unknown here, “{type}”. It is kept as it is.
          </p>
        ) : isProse ? (
          <Prose desk={desk} cell={cell} isDrawn={wasNear.current} />
        ) : (
          <div class="cell-source">
            {isNear ? <Editor desk={desk} cell={cell} /> : <PlainSource cell={cell} />}
            <CellStatus cell={cell} status={status} />
          </div>
        )}
        {isCurrent && <Tools desk={desk} cell={cell} />}
      </div>
      {type === "code" && wasNear.current && <CellResult desk={desk} cell={cell} />}
    </article>
  );
}
