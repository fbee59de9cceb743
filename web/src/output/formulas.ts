/** Finds TeX in Markdown, before `_` and `\` are taken for Markdown's own. */
import type { TokenizerAndRendererExtension, Tokens } from "marked";

const LONGEST_FORMULA = 10_000;

const DISPLAYED = [
  /^\$\$((?:\\.|[^\\])+?)\$\$/s,
  /^(\\begin\{([a-z]+\*?)\}.*?\\end\{\2\})/s,
  /^\\\\\[(.+?)\\\\\]/s,
  /^\\\[(\s.+?)\\\]/s, // Without the space, it is an escaped bracket.
];

const INLINE = [
  // Spaced alike at both ends, and not before a digit, so that "$5 or $10" is money.
  /^\$(?![\s$])((?:\\.|[^\\$`])+)(?<!\s)\$(?!\d)/s,
  /^\$ ((?:\\.|[^\\$`\n])+) \$(?!\s?\d)/,
  /^\\\\\((.+?)\\\\\)/s,
  /^\\\((.+?)\\\)/s,
];

function match(patterns: RegExp[], source: string, style: string): Tokens.Generic | undefined {
  for (const pattern of patterns) {
    const found = pattern.exec(source.slice(0, LONGEST_FORMULA));
    if (found) return { type: "formula", raw: found[0], tex: found[1], style };
  }
  return undefined;
}

function renderer({ tex, style }: Tokens.Generic): string {
  const escaped = String(tex).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<span class="math ${style}">${escaped}</span>`;
}

export const formulas: TokenizerAndRendererExtension[] = [
  {
    // A formula that begins a block may hold blank lines, and lines that look like a list's.
    name: "formula",
    level: "block",
    tokenizer(source) {
      const token = match(DISPLAYED, source, "display");
      return token && /^[ \t]*(?:\n|$)/.test(source.slice(token.raw.length)) ? token : undefined;
    },
    renderer,
  },
  {
    name: "formula",
    level: "inline",
    start: (source) => source.search(/[$\\]/),
    tokenizer: (source) => match(DISPLAYED, source, "display") ?? match(INLINE, source, "inline"),
    renderer,
  },
];
