import { useLayoutEffect, useState } from "preact/hooks";

/** Takes the files that nothing else on the page takes. Returns whether some are over it now. */
export function useDrop(onDrop: (dropped: DataTransfer) => void): boolean {
  const [isOver, setOver] = useState(false);
  useLayoutEffect(() => {
    const listening = new AbortController();
    const options = { signal: listening.signal };
    const claim = (event: DragEvent): boolean => {
      const isOurs = !!event.dataTransfer?.types.includes("Files");
      if (isOurs) event.preventDefault();
      return isOurs;
    };
    addEventListener("dragover", (event) => setOver(claim(event)), options);
    addEventListener("dragleave", (event) => event.relatedTarget || setOver(false), options);
    for (const type of ["dragover", "drop"])
      addEventListener(type, () => setOver(false), { ...options, capture: true });
    addEventListener(
      "drop",
      (event) => claim(event) && event.dataTransfer && onDrop(event.dataTransfer),
      options,
    );
    return () => listening.abort();
  }, []);
  return isOver;
}
