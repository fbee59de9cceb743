import { FolderUp, RefreshCw, RotateCw, Upload as UploadIcon, X } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button, IconButton } from "../ui/button";
import { formatBytes } from "../ui/format";
import { useCalmed } from "../ui/loading";
import "../ui/panel.css";
import { complain } from "../ui/toast";
import { dropTarget, takesDrops } from "./drop";
import { pickedParcels } from "./dropped";
import "./files.css";
import { Folder } from "./tree";
import { type Upload, upload, uploads } from "./uploads";
import { readable } from "./workspace";

interface Props {
  session: string;
  /** Grows whenever the files may have changed. */
  revision: number;
}

export function FilesPanel({ session, revision }: Props) {
  const [refreshes, setRefreshes] = useState(0);
  const calmRevision = useCalmed(revision);
  const own = uploads.value.filter((upload) => upload.session === session);
  return (
    <section
      class={dropTarget.value === "" ? "panel takes-drop" : "panel"}
      aria-label="Files"
      {...takesDrops(session, "")}
    >
      <div class="panel-tools">
        <Button icon={UploadIcon} onClick={() => pick(session, { multiple: true })}>
          Upload
        </Button>
        <IconButton
          icon={FolderUp}
          label="Upload a folder"
          onClick={() => pick(session, { webkitdirectory: true })}
        />
        <IconButton icon={RefreshCw} label="Refresh" onClick={() => setRefreshes(refreshes + 1)} />
      </div>
      <div class="panel-body">
        {own.length > 0 && (
          <ul class="uploads" aria-label="Uploads">
            {own.map((upload) => (
              <Progress key={upload} upload={upload} />
            ))}
          </ul>
        )}
        <Folder key={session} session={session} path="" revision={calmRevision + refreshes} />
      </div>
    </section>
  );
}

function pick(session: string, options: { multiple: true } | { webkitdirectory: true }) {
  const input = Object.assign(document.createElement("input"), { type: "file" }, options);
  input.onchange = () =>
    upload(session, "", pickedParcels([...(input.files ?? [])])).catch(complain);
  input.click();
}

function Progress({ upload }: { upload: Upload }) {
  const name = readable(upload.parcel.name);
  const problem = upload.problem.value;
  const sent = upload.sent.value;
  return (
    <li class={problem ? "upload failed" : "upload"}>
      <div>
        <span class="file-name">{name}</span>
        {problem ? (
          <IconButton icon={RotateCw} label={`Retry ${name}`} onClick={() => upload.retry()} />
        ) : (
          <span class="file-size">{`${formatBytes(sent)} of ${formatBytes(upload.size)}`}</span>
        )}
        <IconButton icon={X} label={`Cancel ${name}`} onClick={() => upload.cancel()} />
      </div>
      {problem ? (
        <p role="alert">{problem}</p>
      ) : (
        <progress aria-label={name} max={upload.size || 1} value={sent} />
      )}
    </li>
  );
}
