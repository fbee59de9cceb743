import { type Inputs, useEffect, useRef, useState } from "preact/hooks";

const CALM_MS = 250;

export interface Loaded<T> {
  /** The last that was loaded, which stays while the next is on its way, or has failed. */
  value?: T;
  error?: unknown;
  loading: boolean;
}

/** Loads again whenever an input changes, and abandons the load before. Null loads nothing. */
export function useLoaded<T>(
  load: ((signal: AbortSignal) => Promise<T>) | null,
  inputs: Inputs,
): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({ loading: load !== null });
  useEffect(() => {
    const controller = new AbortController();
    const update = (news: Loaded<T>) => {
      if (!controller.signal.aborted) setLoaded((old) => ({ ...old, ...news }));
    };
    update({ loading: load !== null });
    load?.(controller.signal).then(
      (value) => update({ value, error: undefined, loading: false }),
      (error: unknown) => update({ error, loading: false }),
    );
    return () => controller.abort();
  }, [load === null, ...inputs]);
  return loaded;
}

/** Follows a value a few times a second at most, so that a burst of changes costs one load. */
export function useCalmed<T>(value: T): T {
  const latest = useRef(value);
  const [calmed, setCalmed] = useState(value);
  latest.current = value;
  useEffect(() => {
    if (value === calmed) return;
    const timer = setTimeout(() => setCalmed(latest.current), CALM_MS);
    return () => clearTimeout(timer);
  }, [value === calmed, calmed]);
  return calmed;
}
