/** JSON whose numbers are written back as they were read, also 2**63 and 1.0. */

declare global {
  interface JSON {
    rawJSON?(text: string): object;
    isRawJSON?(value: unknown): boolean;
  }
}

export type Fields = Record<string, unknown>;

export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_name, value, context?: { source?: string }) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? (JSON.rawJSON?.(context.source) ?? value)
      : value,
  );
}

/** The server refuses half of a surrogate pair, which is no character, so that becomes U+FFFD. */
export const stringifyWhole = (value: unknown): string =>
  JSON.stringify(value).replace(/\\(?:\\|(ud[89a-f]..))/g, (found, half) =>
    half ? "\ufffd" : found,
  );

/** A copy in which every number is an ordinary one. */
export const plain = <T>(value: T): T => JSON.parse(JSON.stringify(value ?? null));

export const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

export const fieldsOf = (value: unknown): Fields => (isFields(value) ? value : {});

export const stringsOf = (value: unknown): string[] =>
  Array.isArray(value) ? value.filter((item) => typeof item === "string") : [];
