import type { ComponentChild } from "preact";
import { counted } from "../ui/format";
import { highlighted } from "../ui/highlight";
import { Scroller } from "../ui/scroller";
import { type Output, textOf } from "./model";
import { Terminal } from "./terminal";

const LONGEST_PARSED = 50_000;
/** A frame with the lines of source under it, or any other line. */
const PIECE = /^ {2}File "(.*)", (line \d+.*)\n((?: {4}.*\n)*)|^.*\n/gm;
const LIBRARY = /\/(?:(?:site|dist)-packages|lib\/python3\.\d+)\/(?!(?:site|dist)-packages)(.+)/;
const COMPILED = /^.+\.(?:pyx|pxi)$/;
const NARRATION = /^(?:Traceback \(most|During handling of|The above exception was| {2}\[Previous)/;

export function Traceback({ error }: { error: Output }) {
  const name = textOf(error.ename);
  const summary = [name, textOf(error.evalue)].filter(Boolean).join(": ");
  const traceback = textOf(error.traceback, "\n").trimEnd();
  const text =
    traceback !== "" && traceback.includes(name) ? traceback : `${traceback}\n${summary}`.trim();
  if (text.includes("\x1b") || text.length > LONGEST_PARSED)
    return <Terminal class="traceback" text={text} follows />;
  return (
    <Scroller class="terminal traceback" follows>
      <div>{pieces(`${text}\n`)}</div>
    </Scroller>
  );
}

/** Each run of frames in libraries is folded, which leaves the reader's own and the message. */
function pieces(text: string): ComponentChild[] {
  const drawn: ComponentChild[] = [];
  let run: { file: string; frame: ComponentChild }[] = [];
  const endRun = () => {
    if (run.length === 0) return;
    const libraries = new Set(run.map(({ file }) => file.split(/[/.]/)[0]));
    drawn.push(
      <details>
        <summary>{`${counted(run.length, "frame")} in ${[...libraries].join(", ")}`}</summary>
        {run.map(({ frame }) => frame)}
      </details>,
    );
    run = [];
  };

  for (const [line, path, place = "", source = ""] of text.matchAll(PIECE)) {
    const file = path && (LIBRARY.exec(path)?.[1] ?? COMPILED.exec(path)?.[0]);
    if (file) {
      run.push({ file, frame: frame(file, place, source) });
      continue;
    }
    endRun();
    if (path !== undefined) drawn.push(frame(path, place, source));
    else drawn.push(<pre class={NARRATION.test(line) ? "muted" : "traceback-message"}>{line}</pre>);
  }
  endRun();
  return drawn;
}

function frame(file: string, place: string, source: string) {
  const draw = (line: string) =>
    /^[\s~^]+$/.test(line) ? <span class="traceback-marks">{line}</span> : highlighted(line);
  return (
    <pre>
      <span class="muted">{`  ${file}, ${place}\n`}</span>
      {source.split(/^/m).map(draw)}
    </pre>
  );
}
