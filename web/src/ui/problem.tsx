import { messageOf } from "../api/client";

/** The server's messages are clauses, so that programs can embed them. */
export function sentenceOf(error: unknown): string {
  const message = messageOf(error);
  return message
    .replace(/^[a-z]+ /, (word) => word[0]?.toUpperCase() + word.slice(1))
    .replace(/[^.!?]$/, "$&.");
}

export function Problem({ error }: { error: unknown }) {
  return (
    <div class="notice danger" role="alert">
      <p>{sentenceOf(error)}</p>
    </div>
  );
}
