import { useSignal, useSignalEffect } from "@preact/signals";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { isTransient } from "../api/client";
import { LIST_ADDRESS } from "../base/route";
import { recall, remember } from "../base/storage";
import { Desk } from "../desk/desk";
import { uploadDropped } from "../files/uploads";
import { HostsDialog } from "../network/dialog";
import { titleOf } from "../sessions/actions";
import { Button } from "../ui/button";
import { useDrop } from "../ui/drop";
import { sentenceOf } from "../ui/problem";
import { attempt } from "../ui/toast";
import { Logo } from "../ui/topbar";
import { Cells } from "./cells";
import { perform, SESSION } from "./commands";
import { Header } from "./header";
import { KeysDialog } from "./keys";
import { LimitsDialog } from "./limits";
import { type Panel, Sidebar } from "./sidebar";
import "./notebook.css";
import "./cell.css";

const isRoomy = (): boolean => matchMedia("(min-width: 761px)").matches;

function Trouble({ desk }: { desk: Desk }) {
  const problem = desk.saver.problem.value;
  const ending = desk.ending.value;
  if (ending === null && (problem === null || isTransient(problem))) return null;
  return (
    <div class="notice danger trouble" role="alert">
      <p>
        {ending !== null
          ? `This session has ended, and its notebook is now only in this tab. ${ending}`
          : `The notebook is not being saved. ${sentenceOf(problem)}`}
      </p>
      {ending === null && <Button onClick={() => desk.saver.save()}>Try again</Button>}
      <Button onClick={() => perform(desk, SESSION.download)}>Download .ipynb</Button>
    </div>
  );
}

function Dialogs({ desk }: { desk: Desk }) {
  const close = () => (desk.dialog.value = null);
  if (desk.dialog.value === "keys") return <KeysDialog onClose={close} />;
  if (desk.dialog.value === "hosts") return <HostsDialog desk={desk} onClose={close} />;
  return desk.dialog.value === "limits" ? <LimitsDialog desk={desk} onClose={close} /> : null;
}

function Opened({ desk }: { desk: Desk }) {
  const sidebar = useSignal(isRoomy() && recall("sidebar") !== "false");
  const panel = useSignal<Panel>("Files");
  const isDragging = useDrop((dropped) => {
    sidebar.value = true;
    panel.value = "Files";
    void attempt(() => uploadDropped(desk.id, dropped));
  });
  useSignalEffect(() => {
    if (isRoomy()) remember("sidebar", String(sidebar.value));
  });
  useSignalEffect(() => {
    const session = desk.session.value;
    const busy = desk.runner.own.value.length > 0 ? "(busy) " : "";
    if (session) document.title = `${busy}${titleOf(session)} · warmcell`;
  });
  return (
    <div class="app">
      <Header desk={desk} sidebar={sidebar} />
      <Trouble desk={desk} />
      <div class="desk">
        {sidebar.value && desk.ending.value === null && <Sidebar desk={desk} panel={panel} />}
        <Cells desk={desk} />
        {isDragging && <div class="drop-sheet">Drop files to upload them</div>}
      </div>
      <Dialogs desk={desk} />
    </div>
  );
}

function Unopened({ desk }: { desk: Desk }) {
  const ending = desk.ending.value;
  return (
    <div class="app">
      <header class="topbar">
        <Logo />
      </header>
      <main class="list">
        {(ending !== null || desk.isOffline.value) && (
          <section class="welcome">
            <h1>{ending === null ? "Waiting for the server" : "This session cannot be opened"}</h1>
            <p class="muted">
              {ending ?? "It cannot be reached. The notebook opens as soon as it can."}
            </p>
            <a class="button" href={LIST_ADDRESS}>
              All sessions
            </a>
          </section>
        )}
      </main>
    </div>
  );
}

export function NotebookPage({ session }: { session: string }) {
  const desk = useMemo(() => new Desk(session), [session]);
  useLayoutEffect(() => () => desk.close(), [desk]);
  return desk.isLoaded.value ? <Opened desk={desk} /> : <Unopened desk={desk} />;
}
