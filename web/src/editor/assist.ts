/** Completion and help from the live kernel. */

import {
  acceptCompletion,
  autocompletion,
  type CompletionContext,
  type CompletionResult,
  insertCompletionText,
  startCompletion,
} from "@codemirror/autocomplete";
import { globalCompletion, localCompletionSource } from "@codemirror/lang-python";
import { type EditorState, type Extension, StateEffect, StateField } from "@codemirror/state";
import { EditorView, keymap, showTooltip, type Tooltip } from "@codemirror/view";
import { call, sessionPath } from "../api/client";
import { sentenceOf } from "../ui/problem";

interface Completions {
  matches: { text: string; type: string }[];
  start: number;
  end: number;
}

/** The kernel counts code points, and the editor UTF-16 units. */
function question(state: EditorState): { code: string; cursor: number } {
  const before = state.sliceDoc(0, state.selection.main.head);
  return { code: state.doc.toString(), cursor: [...before].length };
}

const offsetOf = (code: string, points: number): number =>
  [...code].slice(0, points).join("").length;

/** What the text alone suggests, for when the kernel is busy or out of reach. */
async function guess(context: CompletionContext): Promise<CompletionResult | null> {
  const [local, builtin] = [localCompletionSource(context), await globalCompletion(context)];
  return local && { ...local, options: [...local.options, ...(builtin?.options ?? [])] };
}

async function complete(
  session: string,
  context: CompletionContext,
): Promise<CompletionResult | null> {
  const json = question(context.state);
  const found = await call<Completions>("POST", `${sessionPath(session)}/complete`, { json }).catch(
    () => null,
  );
  if (found === null) return guess(context);

  const from = offsetOf(json.code, found.start);
  const [only, second] = found.matches;
  const { view, state, pos } = context;
  if (only && !second && !context.aborted && view?.state.doc === state.doc) {
    view.dispatch(insertCompletionText(view.state, only.text, from, pos));
    return null;
  }
  const options = found.matches.map(({ text, type }, rank) => ({
    label: text,
    detail: type,
    sortText: String(rank).padStart(6, "0"),
  }));
  const typed = state.sliceDoc(from, pos);
  const validFor = (text: string) =>
    text.startsWith(typed) && /^[\p{L}\p{N}_]*$/u.test(text.slice(typed.length));
  return { from, options, validFor };
}

const setHelp = StateEffect.define<Tooltip | null>();

const help = StateField.define<Tooltip | null>({
  create: () => null,
  update(shown, { effects, docChanged, selection }) {
    const effect = effects.find((effect) => effect.is(setHelp));
    return effect ? effect.value : docChanged || selection ? null : shown;
  },
  provide: (field) => showTooltip.from(field),
});

async function explain(session: string, view: EditorView): Promise<void> {
  const { doc, selection } = view.state;
  const json = { ...question(view.state), detail: 0 };
  const text = await call<{ found: boolean; text: string }>(
    "POST",
    `${sessionPath(session)}/explain`,
    { json },
  ).then(
    ({ found, text }) =>
      found ? text : "Nothing is known of this yet. Run the cell that defines it.",
    sentenceOf,
  );
  if (view.state.doc !== doc || !view.hasFocus) return;
  const dom = Object.assign(document.createElement("pre"), {
    className: "cm-help",
    textContent: text,
  });
  dom.role = "status";
  dom.onmousedown = (event) => event.preventDefault(); // The editor keeps the focus.
  view.dispatch({ effects: setHelp.of({ pos: selection.main.head, create: () => ({ dom }) }) });
}

function closeHelp(view: EditorView): boolean {
  if (view.state.field(help) === null) return false;
  view.dispatch({ effects: setHelp.of(null) });
  return true;
}

/** Elsewhere, Tab and Shift-Tab change the indentation. */
function isAfterCode({ state }: EditorView): boolean {
  const { empty, head } = state.selection.main;
  return empty && state.sliceDoc(state.doc.lineAt(head).from, head).trim() !== "";
}

export function assistance(session: string): Extension {
  function showHelp(view: EditorView): boolean {
    void explain(session, view);
    return true;
  }
  return [
    help,
    EditorView.focusChangeEffect.of((_state, focusing) => (focusing ? null : setHelp.of(null))),
    autocompletion({
      activateOnTyping: false,
      icons: false,
      interactionDelay: 0,
      override: [(context) => complete(session, context)],
    }),
    keymap.of([
      {
        key: "Tab",
        run: (view) => acceptCompletion(view) || (isAfterCode(view) && startCompletion(view)),
      },
      { key: "Shift-Tab", run: (view) => isAfterCode(view) && showHelp(view) },
      { key: "Escape", run: closeHelp },
    ]),
  ];
}
