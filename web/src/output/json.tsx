import { useState } from "preact/hooks";
import { isFields } from "../base/json";
import { counted } from "../ui/format";
import { Scroller } from "../ui/scroller";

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
  const entries = isList || isFields(value) ? Object.entries(value) : [];
  if (entries.length === 0)
    return (
      <div class="json-leaf">
        {label}
        <Leaf value={value} />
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

function Leaf({ value }: { value: unknown }) {
  const text = JSON.stringify(value);
  const kind = text.startsWith('"') ? "string" : /^[-\d]/.test(text) ? "number" : "keyword";
  return (
    <span style={{ color: `var(--code-${kind})` }}>
      {text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text}
    </span>
  );
}
