/** How CodeMirror behaves in a cell. */
import { closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, tooltips } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { assistance } from "./assist";

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.modifier], color: "var(--code-keyword)" },
  { tag: [tags.string, tags.escape, tags.monospace], color: "var(--code-string)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--code-number)" },
  { tag: [tags.comment, tags.processingInstruction], color: "var(--code-comment)" },
  {
    tag: [
      tags.function(tags.variableName),
      tags.function(tags.propertyName),
      tags.function(tags.definition(tags.variableName)),
      tags.link,
      tags.url,
    ],
    color: "var(--code-function)",
  },
  { tag: [tags.className, tags.meta], color: "var(--code-type)" },
  { tag: [tags.heading, tags.strong], fontWeight: "700" },
  { tag: tags.emphasis, fontStyle: "italic" },
]);

export interface Exits {
  /** The cursor ran off the top (-1) or the bottom (1). Returns whether there is a cell there. */
  cross(step: number): boolean;
  escape(): void;
}

function isAtEdge(view: EditorView, forward: boolean): boolean {
  const { main } = view.state.selection;
  return (
    main.empty &&
    view.moveToLineBoundary(main, forward).head === (forward ? view.state.doc.length : 0)
  );
}

export function behaviour(exits: Exits): Extension {
  function leave(): boolean {
    exits.escape();
    return true;
  }
  return [
    history(),
    indentUnit.of("    "),
    syntaxHighlighting(colours),
    EditorView.lineWrapping,
    tooltips({ position: "fixed" }),
    // A dropped file is for the page to upload, not for the editor to paste.
    EditorView.domEventHandlers({ drop: ({ dataTransfer }) => !!dataTransfer?.files.length }),
    keymap.of([
      { key: "ArrowUp", run: (view) => isAtEdge(view, false) && exits.cross(-1) },
      { key: "ArrowDown", run: (view) => isAtEdge(view, true) && exits.cross(1) },
      { key: "Escape", run: leave },
      { key: "Ctrl-m", run: leave },
      indentWithTab,
      ...defaultKeymap,
      ...historyKeymap,
    ]),
  ];
}

export const named = (label: string): Extension =>
  EditorView.contentAttributes.of({ "aria-label": label, tabindex: "-1" });

export function pythonMode(session: string): Extension {
  return [
    pythonLanguage,
    assistance(session),
    closeBrackets(),
    keymap.of(closeBracketsKeymap),
    bracketMatching(),
    indentOnInput(),
    named("Code"),
  ];
}

export const recordMode = (isPython: boolean): Extension => [
  isPython ? pythonLanguage : [],
  EditorState.readOnly.of(true),
  EditorView.editable.of(false),
  EditorView.contentAttributes.of({ "aria-label": "Code from another client" }),
];

export async function markdownMode(): Promise<Extension> {
  const { markdownLanguage } = await import("@codemirror/lang-markdown");
  return [markdownLanguage, named("Markdown")];
}
