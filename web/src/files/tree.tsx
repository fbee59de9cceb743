import { ChevronDown, ChevronRight, Download, Link, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { IconButton } from "../ui/button";
import { confirm } from "../ui/dialog";
import { formatAge, formatBytes } from "../ui/format";
import { useLoaded } from "../ui/loading";
import { Problem } from "../ui/problem";
import { complain, tell } from "../ui/toast";
import { dropTarget, takesDrops } from "./drop";
import { FileIcon } from "./icons";
import { showFile } from "./show";
import type { Entry } from "./workspace";
import { baseName, downloadFile, downloadFolder, listFolder, readable, remove } from "./workspace";

const FIRST_SHOWN = 200;
const names = new Intl.Collator(undefined, { numeric: true });

interface Place {
  session: string;
  /** A change of it makes each open folder look again. */
  revision: number;
}

const isFolder = (entry: Entry) => entry.type === "directory";

/** More than `wanted` entries, if the folder has more. */
async function list(session: string, path: string, wanted: number, signal: AbortSignal) {
  const entries: Entry[] = [];
  for await (const page of listFolder(session, path, signal)) {
    if (entries.push(...page) > wanted) break;
  }
  return entries.sort((a, b) => +isFolder(b) - +isFolder(a) || names.compare(a.path, b.path));
}

export function Folder({ session, revision, path }: Place & { path: string }) {
  const [shown, setShown] = useState(FIRST_SHOWN);
  const { value: entries, error } = useLoaded(
    (signal) => list(session, path, shown, signal),
    [shown, revision],
  );
  if (error) return <Problem error={error} />;
  if (!entries) return null;
  if (entries.length === 0 && path) return <p class="folder-note">Empty</p>;
  if (entries.length === 0)
    return <p class="empty">No files yet. Drop some here, or write one from a cell.</p>;
  return (
    <ul class="folder">
      {entries.slice(0, shown).map((entry) => (
        <Item key={entry.path} session={session} revision={revision} entry={entry} />
      ))}
      {entries.length > shown && (
        <li>
          <button type="button" class="unfold" onClick={() => setShown(shown * 5)}>
            Show more files
          </button>
        </li>
      )}
    </ul>
  );
}

function Item({ session, revision, entry }: Place & { entry: Entry }) {
  const [isOpen, setOpen] = useState(false);
  const { path } = entry;
  if (!isFolder(entry))
    return (
      <li>
        <FileRow session={session} entry={entry} />
      </li>
    );
  const Chevron = isOpen ? ChevronDown : ChevronRight;
  return (
    <li class={dropTarget.value === path ? "takes-drop" : ""} {...takesDrops(session, path)}>
      <div class="file-row">
        <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Chevron size={15} aria-hidden="true" />
          <span class="file-name">{readable(baseName(path))}</span>
        </button>
        <Actions session={session} entry={entry} />
      </div>
      {isOpen && <Folder session={session} revision={revision} path={path} />}
    </li>
  );
}

interface RowProps {
  session: string;
  entry: Entry;
}

function FileRow({ session, entry }: RowProps) {
  const { path, type, size, modified_at } = entry;
  const name = readable(baseName(path));
  return (
    <div class="file-row">
      <button
        type="button"
        title={`${name}, changed ${formatAge(modified_at)}`}
        onClick={() => showFile(session, path)}
      >
        {type === "symlink" ? <Link size={15} aria-hidden="true" /> : <FileIcon path={path} />}
        <span class="file-name">{name}</span>
        {type === "file" && <span class="file-size">{formatBytes(size)}</span>}
      </button>
      <Actions session={session} entry={entry} />
    </div>
  );
}

function Actions({ session, entry }: RowProps) {
  const name = readable(baseName(entry.path));
  const download = () => {
    if (!isFolder(entry)) return downloadFile(session, entry.path);
    tell(`Packing ${name} as a zip…`);
    return downloadFolder(session, entry.path);
  };
  const erase = async () => {
    const what = isFolder(entry) ? "The folder and all that is in it" : "The file";
    const text = `${what} will be gone for good.`;
    if (await confirm({ title: `Delete ${name}?`, text, verb: "Delete" }))
      await remove(session, entry);
  };
  return (
    <span class="file-actions">
      <IconButton
        icon={Download}
        label={`Download ${name}`}
        onClick={() => download().catch(complain)}
      />
      <IconButton icon={Trash2} label={`Delete ${name}`} onClick={() => erase().catch(complain)} />
    </span>
  );
}
