import type { ComponentChild } from "preact";
import type { Fields } from "../base/json";
import { lazy } from "../ui/lazy";
import { Chart } from "./chart";
import { IMAGE_TYPES, Image } from "./image";
import { Json } from "./json";
import { Markdown } from "./markdown";
import { textOf } from "./model";
import { Scripted } from "./scripted";
import { Terminal } from "./terminal";

const Html = lazy(() => import("./html"));

interface Props {
  data: Fields;
  metadata: Fields;
  session: string | undefined;
}

type Form = [type: string, draw: (value: unknown, props: Props) => ComponentChild];

const markdown: Form[1] = (value, { session }) => (
  <Markdown source={textOf(value)} session={session} />
);

/** Best first. */
const FORMS: Form[] = [
  ["application/vnd.plotly.v1+json", (value) => <Chart figure={JSON.stringify(value)} />],
  ["text/html", (value, { session }) => <Html html={textOf(value)} session={session} />],
  ["text/markdown", markdown],
  ["text/latex", markdown],
  ...IMAGE_TYPES.map((type): Form => [type, (_, props) => <Image type={type} {...props} />]),
  ["application/json", (value) => <Json value={value} />],
  ["application/javascript", (value) => <Scripted html={pageRunning(textOf(value))} />],
  ["text/plain", (value) => <Terminal text={textOf(value)} />],
];

/** Jupyter gives such a script an `element` to draw in. */
function pageRunning(script: string): string {
  return `<div id="element"></div><script>${script.replace(/<\/(script)/gi, "<\\/$1")}</script>`;
}

export function Display(props: Props) {
  const form = FORMS.find(([type]) => type in props.data);
  if (form) return form[1](props.data[form[0]], props);
  const types = Object.keys(props.data).join(", ").slice(0, 200);
  return types && <p class="output-note">This output cannot be shown here: {types}</p>;
}
