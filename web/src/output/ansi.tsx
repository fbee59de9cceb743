import Anser from "anser";
import type { ComponentChild } from "preact";

const NAMED = /^ansi-(?:bright-)?([a-z]+)$/;

/** One of a Screen's lines, in its colours. */
export function coloured(line: string): ComponentChild {
  if (!line.includes("\x1b")) return line;
  return Anser.ansiToJson(line, { use_classes: true, remove_empty: true }).map(span);
}

function span(part: Anser.AnserJsonEntry): ComponentChild {
  const ink = colour(part.fg, part.fg_truecolor);
  const paper = colour(part.bg, part.bg_truecolor);
  const classes = part.decorations.map((decoration) => `ansi-${decoration}`);
  if (ink) classes.push(ink.startsWith("var") ? "ansi-named" : "ansi-exact");
  if (paper) classes.push(paper.startsWith("var") ? "ansi-on-named" : "ansi-on-exact");
  if (classes.length === 0) return part.content;
  return (
    <span class={classes.join(" ")} style={{ "--ink": ink, "--paper": paper }}>
      {part.content}
    </span>
  );
}

/** The eight named colours are the theme's, so that they can be read on it. */
function colour(name: string | null, exact: string | null): string | undefined {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return `rgb(${exact})`;
  const named = NAMED.exec(name);
  return named ? `var(--ansi-${named[1]})` : fromPalette(Number(name.split("-").at(-1)));
}

/** xterm's colours 16 to 255: a cube of six levels, and then greys. */
function fromPalette(index: number): string {
  const level = (step: number) => {
    const place = Math.floor((index - 16) / step) % 6;
    return index >= 232 ? 8 + (index - 232) * 10 : place && 55 + place * 40;
  };
  return `rgb(${[36, 6, 1].map(level).join()})`;
}
