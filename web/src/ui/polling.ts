import { useEffect, useMemo } from "preact/hooks";

/** Calls `poll` now, and again and again while the page is in view. Returns a way to call it early. */
export function usePolling(pauseMs: number, poll: () => Promise<void>): () => void {
  const poller = useMemo(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let stopped = false;
    async function run(): Promise<void> {
      if (!document.hidden) await poll();
      clearTimeout(timer);
      if (!stopped) timer = setTimeout(run, pauseMs);
    }
    function stop(): void {
      stopped = true;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", run);
    }
    document.addEventListener("visibilitychange", run);
    void run();
    return { run, stop };
  }, []);
  useEffect(() => poller.stop, []);
  return poller.run;
}
