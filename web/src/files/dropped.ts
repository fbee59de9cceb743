/** Turns what was dropped or picked into files with paths. */

export interface Parcel {
  /** Of a file, or of a folder with all that is in it. */
  name: string;
  files: { path: string; file: File }[];
}

export const parcelOf = (file: File): Parcel => ({
  name: file.name,
  files: [{ path: file.name, file }],
});

/** The items can be read only during the drop event, so that is done before anything is awaited. */
export function droppedParcels({ items }: DataTransfer): Promise<Parcel[]> {
  const parcels = [...items].flatMap((item) => {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) return filesIn(entry).then((files) => ({ name: entry.name, files }));
    const file = item.getAsFile();
    return file ? Promise.resolve(parcelOf(file)) : [];
  });
  return Promise.all(parcels);
}

async function filesIn(entry: FileSystemEntry): Promise<Parcel["files"]> {
  if (entry.isFile) {
    const file = await new Promise<File>((ok, fail) =>
      (entry as FileSystemFileEntry).file(ok, fail),
    );
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Parcel["files"][] = [];
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((ok, fail) => reader.readEntries(ok, fail));
    if (batch.length === 0) return found.flat();
    found.push(...(await Promise.all(batch.map(filesIn))));
  }
}

/** What a picker of files, or of one folder, holds. */
export function pickedParcels(picked: File[]): Parcel[] {
  const folder = picked[0]?.webkitRelativePath.split("/")[0];
  if (!folder) return picked.map(parcelOf);
  return [{ name: folder, files: picked.map((file) => ({ path: file.webkitRelativePath, file })) }];
}
