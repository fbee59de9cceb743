import type { GridCell } from "../ui/grid";
import type { Value } from "./inspect";

const NUMBERS = ["float", "int", "decimal", "complex"];

/** A value of a table, much as Python would print it. */
export function cellOf(value: Value, dtype = ""): GridCell {
  if (value === null) return { text: "None", kind: "missing" };
  if (typeof value === "number") {
    const isFloat = /^(?:float|double)/i.test(dtype);
    return { text: String(value).replace(/^-?\d+$/, isFloat ? "$&.0" : "$&"), kind: "number" };
  }
  if (typeof value === "boolean") return { text: value ? "True" : "False", kind: "text" };
  if (typeof value === "string") return { text: value, kind: "text" };

  const { type, value: content, truncated } = value;
  if (Array.isArray(content))
    return { text: `(${content.map((item) => cellOf(item).text).join(", ")})`, kind: "text" };
  if (type === "float" && content === "nan") return { text: "NaN", kind: "missing" };
  if (type === "missing" || type === "unreadable") return { text: content, kind: "missing" };
  const text = spelled(type, content) + (truncated ? "…" : "");
  return { text, kind: NUMBERS.includes(type) ? "number" : "text" };
}

function spelled(type: string, content: string): string {
  if (type === "datetime") return content.replace("T", " ");
  if (type === "duration") return content.replace(/^(-?)PT(.*)S$/, "$1$2 s");
  return type === "bytes" ? `base64 ${content}` : content;
}
