import { useComputed, useSignal, useSignalEffect } from "@preact/signals";
import { ArrowDown, Plus } from "lucide-preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Desk } from "../desk/desk";
import { Button } from "../ui/button";
import { counted } from "../ui/format";
import { CellView } from "./cell";
import { listenForKeys } from "./keys";
import { Nearness } from "./nearness";

const END_PX = 120;

function Adders({ desk }: { desk: Desk }) {
  const add = (type: string) => () =>
    desk.editing.insert(desk.notebook.cells.peek().length, { type }, "edit");
  return (
    <div class="adders">
      <Button kind="quiet" icon={Plus} onClick={add("code")}>
        Code
      </Button>
      <Button kind="quiet" icon={Plus} onClick={add("markdown")}>
        Markdown
      </Button>
    </div>
  );
}

function Dropped({ desk }: { desk: Desk }) {
  const count = desk.history.dropped.value;
  if (count === 0 || !desk.notebook.cells.value.some((cell) => cell.guest)) return null;
  return (
    <p class="empty">The history is full, and has lost its first {counted(count, "execution")}.</p>
  );
}

function List({ desk }: { desk: Desk }) {
  const nearness = useMemo(() => new Nearness(desk.notebook), [desk]);
  return (
    <>
      {desk.notebook.cells.value.map((cell) => (
        <CellView key={cell} desk={desk} cell={cell} nearness={nearness} />
      ))}
    </>
  );
}

/** An empty notebook is ready to be typed in, and one that a guest drives opens at its end. */
function arrive({ notebook, selection }: Desk): void {
  const cells = notebook.cells.peek();
  const last = cells.at(-1);
  const isBlank = last?.isRunnable && last.source.peek() === "";
  if (isBlank && cells.every((cell) => cell === last || cell.guest)) selection.select(last, "edit");
}

/** While the person is at the end, the page keeps up with guests, as a terminal would. */
export function Cells({ desk }: { desk: Desk }) {
  const scroller = useRef<HTMLElement>(null);
  const sheet = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const lastTop = useRef(0);
  const hasUnseen = useSignal(false);
  const latestGuest = useComputed(() =>
    desk.notebook.cells.value.slice(-2).findLast((cell) => cell.guest),
  );
  const toEnd = () => scroller.current?.scrollTo({ top: scroller.current.scrollHeight });

  function onScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = scroller.current as HTMLElement;
    if (scrollHeight - scrollTop - clientHeight < END_PX) isAtEnd.current = true;
    else if (scrollTop < lastTop.current) isAtEnd.current = false;
    lastTop.current = scrollTop;
    if (isAtEnd.current) hasUnseen.value = false;
  }
  useSignalEffect(() => {
    if (latestGuest.value && !isAtEnd.current) hasUnseen.value = true;
  });
  useLayoutEffect(() => {
    const growth = new ResizeObserver(() => {
      const { scrollHeight, scrollTop, clientHeight } = scroller.current as HTMLElement;
      if (!latestGuest.peek()) isAtEnd.current = scrollHeight - scrollTop - clientHeight < END_PX;
      else if (isAtEnd.current) toEnd();
    });
    growth.observe(sheet.current as HTMLElement);
    arrive(desk);
    const stopKeys = listenForKeys(desk);
    return () => {
      growth.disconnect();
      stopKeys();
    };
  }, [desk]);

  return (
    <main ref={scroller} class="notebook" aria-label="Notebook" tabIndex={-1} onScroll={onScroll}>
      <div ref={sheet} class="sheet">
        <Dropped desk={desk} />
        <List desk={desk} />
        <Adders desk={desk} />
      </div>
      {hasUnseen.value && (
        <div class="unseen">
          <Button icon={ArrowDown} onClick={toEnd}>
            New activity
          </Button>
        </div>
      )}
    </main>
  );
}
