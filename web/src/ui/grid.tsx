/** A page of a table, for files and for variables. */
import { ChevronFirst, ChevronLast, ChevronLeft, ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { IconButton } from "./button";
import { Scroller } from "./scroller";
import "./grid.css";

export const PAGE_ROWS = 100;
const LONGEST_TEXT = 1000;
const LONGEST_WITHOUT_TITLE = 30;

export interface GridCell {
  text: string;
  kind: "text" | "number" | "missing";
}

interface GridProps {
  columns: { name: string; detail?: string }[];
  labels: string[];
  rows: GridCell[][];
}

export function Grid({ columns, labels, rows }: GridProps) {
  const alignments = columns.map((_, place) =>
    rows.some((row) => row[place]?.kind === "text" && row[place].text) ? "" : "numeric",
  );
  return (
    <Scroller class="grid">
      <table>
        <thead>
          <tr>
            <td />
            {columns.map(({ name, detail }, place) => (
              <th key={place} scope="col" class={alignments[place]} title={titleOf(name)}>
                {name.slice(0, LONGEST_TEXT) || <span class="visually-hidden">Unnamed</span>}
                {detail && <small>{detail}</small>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, n) => (
            <tr key={n}>
              <th scope="row">{labels[n]}</th>
              {row.map(({ text, kind }, place) => (
                <td key={place} class={`${alignments[place]} ${kind}`} title={titleOf(text)}>
                  {text.slice(0, LONGEST_TEXT)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}

const titleOf = (text: string) =>
  text.length > LONGEST_WITHOUT_TITLE ? text.slice(0, LONGEST_TEXT) : undefined;

interface PagerProps {
  start: number;
  /** How many rows this page has. */
  count: number;
  total: number;
  onMove: (start: number) => void;
  /** How many a page of this table holds at most. */
  step?: number;
  children: ComponentChildren;
}

export function Pager({ start, count, total, onMove, step = PAGE_ROWS, children }: PagerProps) {
  const end = start + count;
  const [first, last, all] = [start + 1, end, total].map((row) => row.toLocaleString("en"));
  const moves = [
    [ChevronFirst, "First page", start > 0, 0],
    [ChevronLeft, "Previous page", start > 0, Math.max(start - step, 0)],
    [ChevronRight, "Next page", end < total, end],
    [ChevronLast, "Last page", end < total, total - 1 - ((total - 1) % step)],
  ] as const;
  return (
    <div class="pager">
      <span>{children}</span>
      <span role="status">{count === 0 ? "No rows" : `Rows ${first}–${last} of ${all}`}</span>
      {count < total &&
        moves.map(([icon, label, isPossible, to]) => (
          <IconButton
            key={label}
            icon={icon}
            label={label}
            aria-disabled={!isPossible} // Unlike `disabled`, this leaves the focus where it is.
            onClick={() => isPossible && onMove(to)}
          />
        ))}
    </div>
  );
}
