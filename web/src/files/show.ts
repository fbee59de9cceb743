import { complainOfLoading } from "../ui/lazy";

/** Opens a file's preview, whose code is fetched on first use. */
export function showFile(session: string, path: string): void {
  import("./preview").then(({ openPreview }) => openPreview(session, path), complainOfLoading);
}
