import { useMemo } from "preact/hooks";
import { type Fields, fieldsOf } from "../base/json";
import { textOf } from "./model";

const SVG = "image/svg+xml";
export const IMAGE_TYPES = [SVG, "image/png", "image/jpeg", "image/gif", "image/webp"];

/** An address for an `img`, in which an SVG can neither run nor fetch anything. */
function imageAddress(type: string, text: string): string {
  const isMarkup = type === SVG && text.includes("<"); // An attachment's is in base64.
  if (!isMarkup) return `data:${type};base64,${text.replace(/\s/g, "")}`;
  return `data:${SVG};charset=utf-8,${withNamespace(text).replace(/[%#\t\r\n]/g, encodeURIComponent)}`;
}

/** Inline SVG does without it, and so does much that was written for Jupyter. */
function withNamespace(svg: string): string {
  const add = (tag: string) =>
    /\sxmlns\s*=/.test(tag) ? tag : `<svg xmlns="http://www.w3.org/2000/svg"${tag.slice(4)}`;
  return svg.trim().replace(/<svg\b[^>]*/, add);
}

export function imageIn(bundle: Fields): string | undefined {
  const type = IMAGE_TYPES.find((type) => type in bundle);
  return type && imageAddress(type, textOf(bundle[type]));
}

interface Props {
  type: string;
  data: Fields;
  metadata: Fields;
}

export function Image({ type, data, metadata }: Props) {
  const text = textOf(data[type]);
  const address = useMemo(() => imageAddress(type, text), [type, text]);
  const { width, height, alt } = { ...metadata, ...fieldsOf(metadata[type]) };
  const pixels = (size: unknown) => (typeof size === "number" && size > 0 ? size : undefined);
  return (
    <img
      class="output-image"
      src={address}
      alt={textOf(alt) || textOf(data["text/plain"]).slice(0, 200) || "Image"}
      style={{ width: pixels(width), maxHeight: pixels(height) }}
    />
  );
}
