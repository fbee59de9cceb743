/** The keyboard: command mode is a focused cell, and edit mode a focused editor. */

import type { Desk } from "../desk/desk";
import { Dialog } from "../ui/dialog";
import {
  CELLS,
  type Command,
  HEADINGS,
  IS_MAC,
  MOVING,
  perform,
  RUNNING,
  SESSION,
  SHOWING,
  spell,
} from "./commands";

const SECOND_KEY_MS = 1000;

const BOUND = new Map(
  [RUNNING, MOVING, CELLS, HEADINGS, SHOWING, SESSION]
    .flatMap((group): Command[] => Object.values(group))
    .flatMap((command) =>
      (command.keys ?? []).map((keys) => [keys.replace("Mod", IS_MAC ? "Meta" : "Ctrl"), command]),
    ),
);

function nameOf(event: KeyboardEvent): string {
  const { key, code } = event;
  // Where a layout has no Latin letters, or shifts its digits, a key goes by its place.
  const byPlace = code.replace(/^Key|^Digit/, "");
  const isLatin = /^[a-z]$/i.test(key);
  const name = isLatin ? key.toUpperCase() : key === "_" ? "Minus" : key.length > 1 ? key : byPlace;
  const held = {
    Ctrl: event.ctrlKey,
    Meta: event.metaKey,
    Alt: event.altKey,
    Shift: event.shiftKey,
  };
  return [...Object.entries(held).flatMap(([modifier, down]) => (down ? modifier : [])), name].join(
    "-",
  );
}

/** Returns what stops listening. */
export function listenForKeys(desk: Desk): () => void {
  let previous = { name: "", at: 0 };

  function onKey(event: KeyboardEvent): void {
    const target = event.target as Element;
    const isTyping = target.matches(".cm-content");
    if (event.isComposing || !event.key) return; // A form that fills itself in sends no key.
    const name = nameOf(event);
    const isOnButton = target.matches(".cell-run, .cell-tools > button, .action > button");
    const isCommanding =
      (isOnButton ? name !== "Enter" : target.matches(".cell, main, body")) &&
      !document.querySelector("dialog[open]");
    const isSecond = !event.repeat && event.timeStamp - previous.at < SECOND_KEY_MS;
    const command = (isSecond && BOUND.get(`${previous.name} ${name}`)) || BOUND.get(name);
    previous = { name: isCommanding && !command ? name : "", at: event.timeStamp };
    if (
      !command ||
      !(isCommanding || (isTyping && command.whileTyping) || command === SESSION.save)
    )
      return;
    event.preventDefault();
    event.stopPropagation();
    void perform(desk, command);
  }
  addEventListener("keydown", onKey, true);
  return () => removeEventListener("keydown", onKey, true);
}

type Line = Pick<Command, "label" | "keys">;

const TYPING: Line[] = [
  { label: "Leave the editor", keys: ["Escape"] },
  { label: "Complete, or indent", keys: ["Tab"] },
  { label: "Show help, or unindent", keys: ["Shift-Tab"] },
  { label: "Comment", keys: ["Mod-/"] },
  CELLS.split,
];

const CHANGING: Line[] = [
  ...Object.values(CELLS).filter((line) => line !== CELLS.split),
  { label: "Change to a heading", keys: ["1…6"] },
];

function Group({ title, lines }: { title: string; lines: Line[] }) {
  return (
    <section>
      <h3>{title}</h3>
      <dl>
        {lines.map(
          ({ label, keys }) =>
            keys?.[0] && (
              <div key={label}>
                <dt>{label}</dt>
                <dd>
                  {spell(keys[0])
                    .split(" ")
                    .map((key, index) => (
                      <kbd key={index}>{key}</kbd>
                    ))}
                </dd>
              </div>
            ),
        )}
      </dl>
    </section>
  );
}

export function KeysDialog({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keyboard shortcuts" wide onClose={onClose}>
      <div class="shortcuts">
        <Group title="Running" lines={Object.values(RUNNING)} />
        <Group title="While typing" lines={TYPING} />
        <Group title="Changing cells" lines={CHANGING} />
        <Group
          title="Getting around"
          lines={[...Object.values(MOVING), SESSION.save, SESSION.keys]}
        />
        <Group title="Showing" lines={Object.values(SHOWING)} />
      </div>
    </Dialog>
  );
}
