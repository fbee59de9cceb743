/** Outputs as nbformat has them. Those of an opened file may hold anything, so readers check. */

export interface Output {
  readonly output_type: string;
  readonly name?: unknown;
  readonly text?: unknown;
  readonly data?: unknown;
  readonly metadata?: unknown;
  readonly ename?: unknown;
  readonly evalue?: unknown;
  readonly traceback?: unknown;
}

/** nbformat's text, which is a string or a list of them. */
export function textOf(value: unknown, separator = ""): string {
  if (Array.isArray(value)) return value.filter((line) => typeof line === "string").join(separator);
  return typeof value === "string" ? value : "";
}

export function continuesStream(last: Output, next: Output): boolean {
  return last.output_type === "stream" && next.output_type === "stream" && last.name === next.name;
}

/** A stream joins the one before it, so a progress bar stays one line however often it is drawn. */
export function appendOutput<T extends Output>(outputs: readonly T[], output: T): T[] {
  const last = outputs.at(-1);
  if (!last || !continuesStream(last, output)) return [...outputs, output];
  const before = textOf(last.text);
  const lineStart = before.lastIndexOf("\n") + 1;
  const rest = dropRewritten(before.slice(lineStart) + textOf(output.text));
  return outputs.with(-1, { ...last, text: before.slice(0, lineStart) + rest });
}

/** Applies an `update` event. `display` counts the rich outputs among these, from 1. */
export function updateOutput<T extends Output>(
  outputs: readonly T[],
  display: number,
  output: T,
): T[] {
  let seen = 0;
  return outputs.map((old) => ("data" in old && ++seen === display ? output : old));
}

/** After a move of the cursor up, a return rewrites some other line, which is the Screen's job. */
function dropRewritten(text: string): string {
  if (!text.includes("\r")) return text;
  const drop = (line: string) => {
    const start = line.lastIndexOf("\r", line.search(/[^\r]\r*$/));
    return start <= 0 || line.slice(0, start).includes("\x1b[A") ? line : line.slice(start);
  };
  return text.split("\n").map(drop).join("\n");
}
