import { useEffect, useRef, useState } from "preact/hooks";
import { fieldsOf } from "../base/json";
import type { Order } from "../frame/messages";

const SHORTEST = 24;
const TALLEST = 2400;

interface Props {
  title: string;
  /** Until the frame has reported its own. */
  height: number;
  order: Order | undefined;
  /** Called when the frame has come near enough to the screen to load. */
  onLoad?: () => void;
  onPicture?: (address: string) => void;
}

/** The only place where an output is active. Nothing that it reports is believed unchecked. */
export function Frame({ title, height, order, onLoad, onPicture }: Props) {
  const frame = useRef<HTMLIFrameElement>(null);
  const [reported, setReported] = useState<number>();
  const [loads, setLoads] = useState(0); // Moving a cell loads its frames again.

  useEffect(() => {
    const listen = ({ source, data }: MessageEvent<unknown>) => {
      if (source !== frame.current?.contentWindow) return;
      const { height, png } = fieldsOf(data);
      if (typeof height === "number" && Number.isFinite(height)) setReported(height);
      if (typeof png === "string" && png.startsWith("data:image/png;base64,")) onPicture?.(png);
    };
    addEventListener("message", listen);
    return () => removeEventListener("message", listen);
  }, [onPicture]);

  useEffect(() => {
    if (loads > 0 && order) frame.current?.contentWindow?.postMessage(order, "*");
  }, [loads, order]);

  return (
    <iframe
      ref={frame}
      class="output-frame"
      title={title}
      sandbox="allow-scripts"
      loading="lazy"
      src="frame.html"
      style={{ height: Math.max(SHORTEST, Math.min(reported ?? height, TALLEST)) }}
      onLoad={() => {
        setLoads((count) => count + 1);
        onLoad?.();
      }}
    />
  );
}
