import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Scroller } from "../ui/scroller";
import { followLinks } from "./links";
import { loadPictures } from "./pictures";
import richCss from "./rich.css?text";
import { type Sanitized, sanitizeIsolated } from "./sanitize";
import { Scripted } from "./scripted";

/** Colours that were chosen for a white page. */
const OWN_COLOURS = /(?:^|[\s;{"'])(?:color|background(?:-color)?|fill|stroke)\s*[:=]/i;

const richSheet = sheetOf(richCss);

function sheetOf(css: string): CSSStyleSheet {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(css); // Unlike a style element, this ignores `@import`.
  return sheet;
}

/** Colab puts buttons beside every DataFrame, whose scripts work only there. */
function withoutColabTools(sanitized: Sanitized): Sanitized {
  const { content } = sanitized;
  if (!content.querySelector(".colab-df-container")) return sanitized;
  for (const icon of content.querySelectorAll("svg:not(table svg)")) icon.remove();
  return { ...sanitized, wasActive: false };
}

export default function Html({ html, session }: { html: string; session: string | undefined }) {
  const sanitized = useMemo(() => withoutColabTools(sanitizeIsolated(html)), [html]);
  const onPaper = useMemo(() => OWN_COLOURS.test(html), [html]);
  const inert = (
    <Scroller class="output-html">
      <Shadow sanitized={sanitized} onPaper={onPaper} session={session} />
    </Scroller>
  );
  return sanitized.wasActive ? <Scripted html={html}>{inert}</Scripted> : inert;
}

interface ShadowProps {
  sanitized: Sanitized;
  onPaper: boolean;
  session: string | undefined;
}

function Shadow({ sanitized, onPaper, session }: ShadowProps) {
  const host = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!host.current) return;
    const body = document.createElement("div");
    body.className = onPaper && sanitized.content.firstElementChild ? "rich paper" : "rich";
    body.append(sanitized.content.cloneNode(true));
    followLinks(body, session);
    loadPictures(body, session);
    const root = host.current.shadowRoot ?? host.current.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [richSheet, sheetOf(sanitized.css)];
    root.replaceChildren(body);
  }, [sanitized, onPaper, session]);
  return <div ref={host} />;
}
