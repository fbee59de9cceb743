import { highlightCode, tagHighlighter, tags } from "@lezer/highlight";
import { parser } from "@lezer/python";
import type { ComponentChild } from "preact";

const LONGEST_CODE = 50_000;

const colours = tagHighlighter([
  { tag: [tags.keyword, tags.bool, tags.null], class: "keyword" },
  { tag: tags.string, class: "string" },
  { tag: tags.number, class: "number" },
  { tag: tags.comment, class: "comment" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], class: "function" },
  { tag: tags.className, class: "type" },
]);

export function highlighted(python: string): ComponentChild {
  if (python.length > LONGEST_CODE) return python;
  const parts: ComponentChild[] = [];
  const add = (text: string, kind: string) =>
    parts.push(kind ? <span style={{ color: `var(--code-${kind})` }}>{text}</span> : text);
  highlightCode(python, parser.parse(python), colours, add, () => parts.push("\n"));
  return parts;
}
