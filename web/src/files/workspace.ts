/** Reading a session's files. Their names and their contents are a stranger's. */
import { call, filePath, isRefusal, pages, request, sessionPath } from "../api/client";
import { formatBytes } from "../ui/format";

export interface Entry {
  path: string;
  type: string;
  size: number;
  modified_at: string;
}

const LARGEST_IMAGE_BYTES = 32 << 20;
const IMAGE_TYPES = new Map([
  ...["png", "jpeg", "gif", "webp", "avif", "bmp"].map((end) => [end, `image/${end}`] as const),
  ["jpg", "image/jpeg"],
  ["svg", "image/svg+xml"],
]);
const WORKSPACE = /^(?:sandbox:)?\/(?:home\/user|workspace|work|mnt\/data)\//;

export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export const extensionOf = (path: string): string =>
  /\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? "";

export const isImage = (path: string): boolean => IMAGE_TYPES.has(extensionOf(path));

/** Without the characters by which a name could hide or reverse a part of itself. */
export const readable = (name: string): string =>
  name.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");

/** The file that a link or an image's address names, if it is one of the workspace. */
export function pathOf(address: string): string | undefined {
  const relative = address.replace(WORKSPACE, "").replace(/[?#].*/s, "");
  if (/^(?:[a-z][a-z\d+.-]*:|[/\\])/i.test(relative)) return undefined;
  return unescaped(relative).replace(/^(?:\.\/)+/, "") || undefined;
}

function unescaped(address: string): string {
  try {
    return decodeURIComponent(address);
  } catch {
    return address; // A percent sign that is meant as one.
  }
}

/** The browser would resolve `..` itself, and so send the key to some other route. */
function fileAddress(session: string, path: string): string {
  if (path.split("/").includes("..")) throw new Error(`${path} is outside the workspace.`);
  return filePath(session, path);
}

export async function* listFolder(session: string, folder: string, signal?: AbortSignal) {
  const query = new URLSearchParams({ limit: "1000", ...(folder && { path: folder }) });
  const address = `${sessionPath(session)}/files?${String(query).replaceAll("+", "%20")}`;
  for await (const page of pages<{ entries: Entry[]; next: string | null }>(address, { signal }))
    yield page.entries;
}

export interface Beginning {
  bytes: Uint8Array<ArrayBuffer>;
  /** Of the whole file. */
  size: number;
}

export async function readBeginning(
  session: string,
  path: string,
  mostBytes: number,
): Promise<Beginning> {
  try {
    const headers = { Range: `bytes=0-${mostBytes - 1}` };
    const response = await request("GET", fileAddress(session, path), { headers });
    const bytes = new Uint8Array(await response.arrayBuffer());
    const size = response.headers.get("Content-Range")?.split("/")[1];
    return { bytes, size: Number(size ?? bytes.length) };
  } catch (error) {
    if (isRefusal(error, 416)) return { bytes: new Uint8Array(), size: 0 };
    throw error;
  }
}

/** A `data:` address. An SVG at a `blob:` one would be in our origin if it were opened in a tab. */
export async function readImage(session: string, path: string): Promise<string> {
  const { bytes, size } = await readBeginning(session, path, LARGEST_IMAGE_BYTES);
  if (size > bytes.length) throw new Error(`At ${formatBytes(size)}, it is too large to show.`);
  const type = IMAGE_TYPES.get(extensionOf(path)) ?? "image/png"; // Browsers sniff all but SVG.
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes], { type }));
  });
}

/** By a signed link, so that the browser streams it to disk. */
export async function downloadFile(session: string, path: string): Promise<void> {
  await readBeginning(session, path, 1); // The browser would not say why a download failed.
  const { url } = await call<{ url: string }>("POST", `${sessionPath(session)}/links`, {
    json: { path },
  });
  save(url.slice(url.indexOf(sessionPath(session))), baseName(path));
}

/** There are no signed links to archives, so the browser takes it whole before it saves it. */
export async function downloadFolder(session: string, path: string): Promise<void> {
  const query = `path=${encodeURIComponent(path)}`;
  const response = await request("GET", `${sessionPath(session)}/archive?${query}`);
  const address = URL.createObjectURL(await response.blob());
  save(address, `${baseName(path)}.zip`);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

export function save(href: string, download: string): void {
  Object.assign(document.createElement("a"), { href, download }).click();
}

export async function remove(session: string, { path, type }: Entry): Promise<void> {
  const query = type === "directory" ? "?recursive=true" : "";
  await request("DELETE", fileAddress(session, path) + query);
}
