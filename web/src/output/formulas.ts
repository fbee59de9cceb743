/** Keeps TeX away from Markdown, which would take its `_`, `\` and `-` for its own. */

/** Where a dollar sign means no formula: code, tags, addresses, and after a backslash. */
const NOT_FORMULAS = [
  /^[ \t>]*(?<fence>`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t>]*\k<fence>|(?!.))/,
  /(?<!`)(?<ticks>`+)(?!`)(?:[^\n]|\n(?!\n)){1,1000}?\k<ticks>/,
  /<[a-z]+\s[^<>$=]*=[^<>]*>|\]\([^\s()]*\)|https?:\/\/[^\s<]*|\\\$/,
];

const DISPLAYED = [
  /\$\$(?:\\.|[^\\])+?\$\$/,
  /\\begin\{(?<name>[a-z]+\*?)\}.{1,10000}?\\end\{\k<name>\}/,
  /\\\\\[.{1,10000}?\\\\\]/,
  /\\\[\s.{1,10000}?\\\]/, // Without the space, it is an escaped bracket.
];

const INLINE = [
  // Spaced alike at both ends, and not before a digit, so that "$5 or $10" is money.
  /\$(?!\s)(?:\\.|[^\\$`\n]|\n(?!\n))+(?<!\s)\$(?!\d)/,
  /\$ (?:\\.|[^\\$`\n])+ \$(?!\s?\d)/,
  /\\\\\(.{1,2000}?\\\\\)/,
  /\\\(.{1,2000}?\\\)/,
];

const anyOf = (patterns: RegExp[]) => patterns.map(({ source }) => source).join("|");

const SCANNER = new RegExp(
  `${anyOf(NOT_FORMULAS)}|(?<display>${anyOf(DISPLAYED)})|(?<inline>${anyOf(INLINE)})`,
  "gms",
);

/** U+FDD0 is for a program's internal use, so no text has it. */
const MARK = "\ufdd0";

/** `toHtml` sees only a mark for each formula, which then becomes a `span` that holds its source. */
export function withFormulas(source: string, toHtml: (markdown: string) => string): string {
  const spans: string[] = [];
  const marked = source.replace(SCANNER, (whole, ...details) => {
    const { display, inline } = details.at(-1);
    if (!display && !inline) return whole;
    const escaped = whole.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    const count = spans.push(`<span class="math ${display ? "display" : ""}">${escaped}</span>`);
    return `${MARK}${count - 1}${MARK}`;
  });
  return toHtml(marked).replace(/\ufdd0(\d+)\ufdd0/g, (mark, place) => spans[place] ?? mark);
}

/** A formula's source without its delimiters, or the marks of a quotation that it is in. */
export function texOf(source: string): string {
  const unquoted = /\n(?!\s*>)/.test(source) ? source : source.replace(/\n\s*>/g, "\n");
  const delimiter = /^(?:\$\$?|\\\\?[[(])?/.exec(unquoted)?.[0] ?? "";
  return unquoted.slice(delimiter.length, unquoted.length - delimiter.length);
}
