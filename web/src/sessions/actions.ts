/** What can be done to a whole session, from the list or from its notebook. */
import { call, messageOf, request, sessionPath } from "../api/client";
import type { Session } from "../api/types";
import { fieldsOf } from "../base/json";
import { addressOf, go } from "../base/route";
import { type NotebookData, readFile } from "../document/ipynb";
import { seedDocument } from "../document/saver";
import { confirm } from "../ui/dialog";
import { attempt, tell } from "../ui/toast";

/** A name cannot be changed and must be unique, so a person's title is metadata. */
export const titleOf = (session: Session): string =>
  session.metadata.title || session.name || session.id;

export const retitle = (session: string, title: string): Promise<Session> =>
  call("PATCH", sessionPath(session), { json: { metadata: { title: title || null } } });

export async function createSession(title = "Untitled", notebook?: NotebookData): Promise<Session> {
  const session = await call<Session>("POST", "v1/sessions", { json: { metadata: { title } } });
  try {
    if (notebook) await seedDocument(session.id, notebook);
  } catch (error) {
    await request("DELETE", sessionPath(session.id));
    throw error;
  }
  go(addressOf(session.id));
  return session;
}

export async function openFile(file: File): Promise<void> {
  let notebook: NotebookData;
  try {
    notebook = readFile(new Uint8Array(await file.arrayBuffer()));
  } catch (error) {
    throw new Error(`${file.name} cannot be opened: ${messageOf(error)}.`);
  }
  await createSession(file.name.replace(/\.ipynb$/i, ""), notebook);
  const { language } = fieldsOf(fieldsOf(notebook.rest.metadata).kernelspec);
  if (typeof language === "string" && !/^python/i.test(language))
    tell(`This notebook was written for ${language}, but its cells will run as Python.`);
}

export function chooseFile(): Promise<void> {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: ".ipynb" });
  return new Promise((resolve) => {
    input.onchange = () => resolve(input.files?.[0] && openFile(input.files[0]));
    input.oncancel = () => resolve();
    input.click();
  });
}

const lostIn = ({ lost_variables: lost }: Session): string =>
  lost.length > 0 ? ` These variables could not be saved: ${lost.join(", ")}.` : "";

function mentionWait(session: Session, verb: string): void {
  if (session.state === "busy")
    tell(`It will ${verb} once the cells that are under way have ended.`);
}

export async function pauseSession(session: Session): Promise<void> {
  mentionWait(session, "pause");
  const paused = await call<Session>("POST", `${sessionPath(session.id)}/pause`);
  tell(`Paused. Running a cell resumes it.${lostIn(paused)}`);
}

/** `notebook` is asked for once the fork is made, and replaces the copy of the stored one. */
export async function forkSession(session: Session, notebook?: () => NotebookData): Promise<void> {
  mentionWait(session, "fork");
  const { sessions } = await call<{ sessions: [Session] }>(
    "POST",
    `${sessionPath(session.id)}/fork`,
    {
      json: { metadata: { title: `${titleOf(session)} (fork)` } },
    },
  );
  const [fork] = sessions;
  if (notebook) await attempt(() => seedDocument(fork.id, notebook()));
  go(addressOf(fork.id));
  tell(`This is a fork, with its own copy of the variables and files.${lostIn(fork)}`);
}

/** Returns whether the person went through with it. */
export async function deleteSession(session: Session): Promise<boolean> {
  const sure = await confirm({
    title: `Delete ${titleOf(session)}?`,
    text: "Its notebook, files and variables are deleted for good, and whatever runs in it stops.",
    verb: "Delete",
  });
  if (sure) await request("DELETE", sessionPath(session.id));
  return sure;
}
