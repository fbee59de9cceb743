import { signal } from "@preact/signals";
import { uploadDropped } from "./uploads";

/** The folder that files are being held over. The workspace itself is "". */
export const dropTarget = signal<string>();

/** Handlers that make an element take files for a folder. The innermost such element wins. */
export function takesDrops(session: string, folder: string) {
  const claim = (event: DragEvent) => {
    if (event.defaultPrevented || !event.dataTransfer?.types.includes("Files")) return undefined;
    event.preventDefault();
    return event.dataTransfer;
  };
  return {
    onDragOver(event: DragEvent) {
      if (claim(event)) dropTarget.value = folder;
    },
    onDragLeave() {
      dropTarget.value = undefined;
    },
    onDrop(event: DragEvent) {
      dropTarget.value = undefined;
      const dropped = claim(event);
      if (dropped) uploadDropped(session, dropped, folder);
    },
  };
}
