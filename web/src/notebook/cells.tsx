import { useComputed, useSignalEffect } from "@preact/signals";
import { ArrowDown, Plus } from "lucide-preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Desk } from "../desk/desk";
import { Button } from "../ui/button";
import { counted } from "../ui/format";
import { CellView } from "./cell";
import { Following } from "./following";
import { listenForKeys } from "./keys";
import { Nearness } from "./nearness";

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

export function Cells({ desk }: { desk: Desk }) {
  const latestGuest = useComputed(() =>
    desk.notebook.cells.value.slice(-2).findLast((cell) => cell.guest),
  );
  const following = useMemo(() => new Following(() => latestGuest.peek() !== undefined), []);
  useSignalEffect(() => {
    if (latestGuest.value) following.onGuest();
  });
  useLayoutEffect(() => {
    const stopFollowing = following.start();
    arrive(desk);
    const stopKeys = listenForKeys(desk);
    return () => {
      stopFollowing();
      stopKeys();
    };
  }, [desk]);

  return (
    <main
      ref={following.scroller}
      class="notebook"
      aria-label="Notebook"
      tabIndex={-1}
      onScroll={() => following.onScroll()}
    >
      <div ref={following.strut} class="notebook-strut" />
      <div ref={following.sheet} class="sheet">
        <Dropped desk={desk} />
        <List desk={desk} />
        <Adders desk={desk} />
      </div>
      {following.hasUnseen.value && (
        <div class="unseen">
          <Button icon={ArrowDown} onClick={() => following.toEnd()}>
            New activity
          </Button>
        </div>
      )}
    </main>
  );
}
