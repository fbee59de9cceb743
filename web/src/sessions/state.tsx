const WORDS: Record<string, string> = {
  idle: "Idle",
  busy: "Busy",
  paused: "Paused",
  offline: "Reconnecting",
  ended: "Ended",
};

export function StateBadge({ state }: { state: string }) {
  return (
    <span class="state" data-state={state}>
      {WORDS[state] ?? state}
    </span>
  );
}
