import { lazy } from "../ui/lazy";
import "./output.css";
import type { ProseProps } from "./prose";

/** The source stands in until the renderer has loaded. */
export const Markdown = lazy<ProseProps>(
  () => import("./prose"),
  ({ source }) => <div class="markdown unrendered">{source}</div>,
);
