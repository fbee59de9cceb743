import { Component } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { Scroller } from "../ui/scroller";
import { coloured } from "./ansi";
import { Screen } from "./screen";

const BLOCK_LINES = 50;
/** How much of each end is drawn at first, and with each request for more, in short lines. */
const FIRST_ALLOWANCE = 500;
const NEXT_ALLOWANCE = 5000;

interface Props {
  text: string;
  class?: string;
  follows?: boolean;
}

/** A program's text. Adding to it costs what was added, and the middle of a flood is folded. */
export function Terminal({ text, class: name = "", follows = false }: Props) {
  const lines = useLines(text);
  const [allowance, setAllowance] = useState(FIRST_ALLOWANCE);
  const headEnd = countWithin(allowance, (n) => lines[n]);
  const tailStart = lines.length - countWithin(allowance, (n) => lines[lines.length - 1 - n]);
  const isFolded = tailStart - headEnd > BLOCK_LINES;

  return (
    <Scroller class={`terminal ${name}`} follows={follows}>
      <pre>
        {blocks(lines, 0, isFolded ? headEnd : lines.length)}
        {isFolded && (
          <button
            type="button"
            class="unfold"
            onClick={() => setAllowance(allowance + NEXT_ALLOWANCE)}
          >
            Unfold {(tailStart - headEnd).toLocaleString("en")} lines
          </button>
        )}
        {isFolded && blocks(lines, tailStart, lines.length)}
      </pre>
    </Scroller>
  );
}

/** Whole lines are read once. The last may yet be rewritten, so it is read onto a copy. */
function useLines(text: string): readonly string[] {
  const read = useRef({ text: "", screen: new Screen() });
  return useMemo(() => {
    const known = read.current.text;
    const continues = text.slice(0, known.length) === known;
    const screen = continues ? read.current.screen : new Screen();
    const end = text.lastIndexOf("\n") + 1;
    screen.write(text.slice(continues ? known.length : 0, end));
    read.current = { text: text.slice(0, end), screen };
    return screen.copy().write(text.slice(end)).lines;
  }, [text]);
}

function countWithin(allowance: number, lineAt: (n: number) => string | undefined): number {
  let count = 0;
  for (let left = allowance; left > 0; count++) {
    const line = lineAt(count);
    if (line === undefined) break;
    left -= Math.max(1, line.length / 100);
  }
  return count;
}

/** Blocks begin at fixed places, so most stay the same as the text grows. */
function blocks(lines: readonly string[], start: number, end: number) {
  const found = [];
  for (let at = start - (start % BLOCK_LINES); at < end; at += BLOCK_LINES) {
    const part = lines.slice(Math.max(at, start), Math.min(at + BLOCK_LINES, end));
    found.push(<Block key={at} lines={part} />);
  }
  return found;
}

class Block extends Component<{ lines: readonly string[] }> {
  override shouldComponentUpdate({ lines }: this["props"]) {
    const old = this.props.lines;
    return lines.length !== old.length || lines.some((line, n) => line !== old[n]);
  }

  override render() {
    const text = this.props.lines.join("");
    return <span>{text.includes("\x1b") ? this.props.lines.map(coloured) : text}</span>;
  }
}
