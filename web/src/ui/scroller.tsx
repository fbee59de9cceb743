import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";

interface Props {
  class?: string;
  /** Keeps the end in view as the content grows, until the reader scrolls away from it. */
  follows?: boolean;
  children: ComponentChildren;
}

/** A box that nothing inside can paint beyond. It is a stop for Tab only while it scrolls. */
export function Scroller({ class: name = "", follows = false, children }: Props) {
  const ref = useRef<HTMLDivElement>(null);

  useEffect(() => {
    const box = ref.current;
    if (!box?.firstElementChild) return;
    let lastHeight = 0;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = box.scrollTop + box.clientHeight >= lastHeight - 4;
      lastHeight = box.scrollHeight;
      if (follows && wasAtEnd) box.scrollTop = lastHeight;
      if (lastHeight > box.clientHeight || box.scrollWidth > box.clientWidth) box.tabIndex = 0;
      else box.removeAttribute("tabindex");
    });
    observer.observe(box.firstElementChild);
    return () => observer.disconnect();
  }, [follows]);

  return (
    <div ref={ref} class={`scroller ${name}`}>
      {children}
    </div>
  );
}
