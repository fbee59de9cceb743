import { Marked } from "marked";
import { render } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { fieldsOf } from "../base/json";
import { highlighted } from "../ui/highlight";
import { complainOfLoading } from "../ui/lazy";
import { withFormulas } from "./formulas";
import { followLinks } from "./links";
import { loadPictures } from "./pictures";
import "./prose.css";
import "./rich.css";
import { Scroller } from "../ui/scroller";
import { sanitizeProse } from "./sanitize";

const LONGEST_SOURCE = 2_000_000;
const PYTHON = /^language-(?:i?python3?|py)$/i;

const marked = new Marked({ renderer: { checkbox: ({ checked }) => (checked ? "☑" : "☐") } });

export interface ProseProps {
  source: string;
  attachments?: unknown;
  session?: string | undefined;
}

export default function Prose({ source, attachments, session }: ProseProps) {
  const holder = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const body = document.createElement("div");
    body.className = "rich";
    body.append(parse(source));
    highlightCode(body);
    typesetFormulas(body);
    followLinks(body, session);
    loadPictures(body, session, attachments);
    holder.current?.replaceChildren(body);
  }, [source, session, ...Object.values(fieldsOf(attachments))]);
  return (
    <Scroller class="markdown">
      <div ref={holder} />
    </Scroller>
  );
}

/** What is too long, or nested too deeply for the parser, stays text. */
function parse(source: string): DocumentFragment | string {
  if (source.length > LONGEST_SOURCE) return source;
  try {
    return sanitizeProse(withFormulas(source, (text) => marked.parse(text, { async: false })));
  } catch {
    return source;
  }
}

function highlightCode(body: Element) {
  for (const code of body.querySelectorAll("pre > code[data-class]")) {
    if (!PYTHON.test(code.getAttribute("data-class") ?? "")) continue;
    const text = code.textContent;
    code.replaceChildren();
    render(highlighted(text), code);
  }
}

function typesetFormulas(body: Element) {
  const found = body.querySelectorAll<HTMLElement>('span[data-class~="math"]:not(code *)');
  if (found.length > 0) import("./math").then(({ typeset }) => typeset(found), complainOfLoading);
}
