import { useState } from "preact/hooks";
import { counted } from "../ui/format";
import { Scroller } from "./scroller";

const PAGE = 100;
const LONGEST_TEXT = 10_000;

export function Json({ value }: { value: unknown }) {
  return (
    <Scroller class="json">
      <div>
        <Node value={value} startsOpen />
      </div>
    </Scroller>
  );
}

interface NodeProps {
  name?: string;
  value: unknown;
  startsOpen?: boolean;
}

/** Only what is open is drawn, so neither size nor depth costs anything. */
function Node({ name, value, startsOpen = false }: NodeProps) {
  const [isOpen, setOpen] = useState(startsOpen);
  const [shown, setShown] = useState(PAGE);
  const label = name !== undefined && `${name}: `;
  const isList = Array.isArray(value);
  const entries = isList || isPlainObject(value) ? Object.entries(value) : [];
  if (entries.length === 0)
    return (
      <div class="json-leaf">
        {label}
        <span class={`json-${typeof value}`}>{leaf(value)}</span>
      </div>
    );
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {label}
        <span class="muted">
          {isList ? `[${counted(entries.length, "item")}]` : `{${counted(entries.length, "key")}}`}
        </span>
      </summary>
      {isOpen &&
        entries.slice(0, shown).map(([key, child]) => <Node key={key} name={key} value={child} />)}
      {isOpen && entries.length > shown && (
        <button type="button" class="unfold" onClick={() => setShown(shown * 4)}>
          {(entries.length - shown).toLocaleString("en")} more
        </button>
      )}
    </details>
  );
}

/** A number too large for JavaScript arrives as an object of a class of its own. */
function isPlainObject(value: unknown): value is object {
  return typeof value === "object" && Object.getPrototypeOf(value ?? 0) === Object.prototype;
}

function leaf(value: unknown): string {
  const isJson = typeof value === "string" || Array.isArray(value) || isPlainObject(value);
  const text = isJson ? JSON.stringify(value) : String(value);
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text;
}
