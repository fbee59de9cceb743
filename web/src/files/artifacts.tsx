import { Download } from "lucide-preact";
import { useState } from "preact/hooks";
import { IconButton } from "../ui/button";
import { formatBytes } from "../ui/format";
import { complain } from "../ui/toast";
import "./files.css";
import { FileIcon } from "./icons";
import { showFile } from "./show";
import { downloadFile, readable } from "./workspace";

const FIRST_SHOWN = 6;

interface Artifact {
  path: string;
  size: number;
  change: string;
}

interface Props {
  session: string;
  artifacts: readonly Artifact[];
  truncated?: boolean | undefined;
}

/** The files that a cell changed. They open as they are now, not as the cell left them. */
export function Artifacts({ session, artifacts, truncated }: Props) {
  const [shown, setShown] = useState(FIRST_SHOWN);
  if (artifacts.length === 0) return null;
  return (
    <ul class="artifacts" aria-label="Files that changed">
      {artifacts.slice(0, shown).map((artifact) => (
        <Chip key={artifact.path} session={session} {...artifact} />
      ))}
      {artifacts.length > shown && (
        <li>
          <button type="button" class="unfold" onClick={() => setShown(artifacts.length)}>
            {(artifacts.length - shown).toLocaleString("en")} more
          </button>
        </li>
      )}
      {truncated && <li class="muted">This list may be incomplete.</li>}
    </ul>
  );
}

function Chip({ session, path, size, change }: Artifact & { session: string }) {
  const name = readable(String(path));
  if (change === "deleted")
    return (
      <li class="artifact deleted">
        <FileIcon path={name} />
        <s class="file-name">{name}</s>
        <span class="file-size">deleted</span>
      </li>
    );
  return (
    <li class="artifact">
      <button type="button" title={`${name}, ${change}`} onClick={() => showFile(session, path)}>
        <FileIcon path={name} />
        <span class="file-name">{name}</span>
        <span class="file-size">{formatBytes(size)}</span>
      </button>
      <IconButton
        icon={Download}
        label={`Download ${name}`}
        onClick={() => downloadFile(session, path).catch(complain)}
      />
    </li>
  );
}
