/** The queue of uploads. It belongs to the tab, so it goes on while another view is shown. */
import { signal } from "@preact/signals";
import { ApiError, authorization, filePath, isRefusal } from "../api/client";
import { confirm } from "../ui/dialog";
import { counted } from "../ui/format";
import { sentenceOf } from "../ui/problem";
import { complain, tell } from "../ui/toast";
import { droppedParcels, type Parcel } from "./dropped";
import { baseName, listFolder, readable } from "./workspace";

/** A browser has six connections to a server, and cells need some. */
const MOST_AT_ONCE = 2;

export const uploads = signal<readonly Upload[]>([]);

export class Upload {
  readonly size: number;
  readonly sent = signal(0);
  readonly problem = signal<string>();
  private stored = { files: 0, bytes: 0 };
  private transfer: XMLHttpRequest | undefined;

  constructor(
    readonly session: string,
    private readonly folder: string,
    readonly parcel: Parcel,
  ) {
    this.size = parcel.files.reduce((sum, { file }) => sum + file.size, 0);
  }

  get isRunning(): boolean {
    return this.transfer !== undefined;
  }

  /** The server keeps nothing of a file that is broken off. */
  cancel(): void {
    uploads.value = uploads.value.filter((other) => other !== this);
    this.transfer?.abort();
    startWaiting();
  }

  /** Goes on from the file that failed. */
  retry(): void {
    this.problem.value = undefined;
    startWaiting();
  }

  sendNext(): void {
    const next = this.parcel.files[this.stored.files];
    if (!next) {
      this.cancel();
      return;
    }
    const { path, file } = next;
    const transfer = new XMLHttpRequest();
    this.transfer = transfer;
    transfer.open("PUT", filePath(this.session, this.folder ? `${this.folder}/${path}` : path));
    transfer.setRequestHeader("Authorization", authorization());
    transfer.upload.onprogress = ({ loaded }) => {
      this.sent.value = this.stored.bytes + loaded;
    };
    transfer.onerror = () =>
      this.fail(path, "The connection broke, or the file could not be read.");
    transfer.onload = () => {
      const { status, responseText } = transfer;
      if (status !== 201) return this.fail(path, sentenceOf(ApiError.parse(status, responseText)));
      this.stored = { files: this.stored.files + 1, bytes: this.stored.bytes + file.size };
      this.sendNext();
    };
    transfer.send(file);
  }

  private fail(path: string, reason: string) {
    this.transfer = undefined;
    this.problem.value = path === this.parcel.name ? reason : `${readable(path)}: ${reason}`;
    startWaiting();
  }
}

const unfinished = () => uploads.value.filter((upload) => !upload.problem.value);

function startWaiting() {
  const running = unfinished().filter((upload) => upload.isRunning);
  const waiting = unfinished().filter((upload) => !upload.isRunning);
  for (const upload of waiting.slice(0, MOST_AT_ONCE - running.length)) upload.sendNext();
}

/** Call it during the drop event. */
export function uploadDropped(session: string, dropped: DataTransfer, folder = ""): void {
  droppedParcels(dropped)
    .then((parcels) => upload(session, folder, parcels))
    .catch(complain);
}

export async function upload(session: string, folder: string, parcels: Parcel[]): Promise<void> {
  const filled = parcels.filter(({ files }) => files.length > 0);
  if (filled.length < parcels.length) tell("A folder with no files in it is not uploaded.");
  if (filled.length === 0 || !(await mayReplace(session, folder, filled))) return;
  uploads.value = [...uploads.value, ...filled.map((one) => new Upload(session, folder, one))];
  startWaiting();
}

async function mayReplace(session: string, folder: string, parcels: Parcel[]): Promise<boolean> {
  const names = new Set(parcels.map(({ name }) => name));
  const taken: string[] = [];
  try {
    for await (const page of listFolder(session, folder))
      taken.push(...page.map(({ path }) => baseName(path)).filter((name) => names.has(name)));
  } catch (error) {
    if (!isRefusal(error, 404)) throw error;
  }
  const [first, ...others] = taken;
  if (first === undefined) return true;
  const more = others.length > 0 ? ` and ${counted(others.length, "other")}` : "";
  return confirm({
    title: `Replace ${readable(first)}${more}?`,
    text: "The session's files of the same names will be overwritten.",
    verb: "Replace",
  });
}

addEventListener("beforeunload", (event) => {
  if (unfinished().length > 0) event.preventDefault();
});
