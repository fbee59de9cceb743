/**
 * Reading and writing nbformat 4. The stored document is a notebook too, with our own notes under
 * `metadata.warmcell`, which a file neither brings in nor takes out.
 */
import { messageOf } from "../api/client";
import type { Output } from "../api/types";
import { type Fields, fieldsOf, isFields, parseExactly, plain, stringifyWhole } from "../base/json";
import { type CellData, cellData, isKnownType, randomId } from "./cell";
import { NO_RESULT, runOf } from "./result";

export interface NotebookData {
  cells: CellData[];
  /** Everything else but the notes. */
  rest: Fields;
  notes: Fields;
}

const FIRST_MINOR_WITH_IDS = 5;

export const blankNotebook = (cells: CellData[]): NotebookData => ({
  cells,
  notes: {},
  rest: {
    metadata: {
      kernelspec: { display_name: "Python 3", language: "python", name: "python3" },
      language_info: { name: "python" },
    },
    nbformat: 4,
    nbformat_minor: FIRST_MINOR_WITH_IDS,
  },
});

function takeNotes(fields: Fields): { notes: Fields; rest: Fields } {
  const { warmcell, ...metadata } = fieldsOf(fields.metadata);
  return { notes: fieldsOf(plain(warmcell)), rest: { ...fields, metadata } };
}

function withNotes(rest: Fields, warmcell: Fields | null): Fields {
  return { ...rest, metadata: { ...fieldsOf(rest.metadata), ...(warmcell && { warmcell }) } };
}

function readCell(value: unknown, place: string): CellData {
  if (!isFields(value) || typeof value.cell_type !== "string")
    throw new Error(`${place} has no cell_type`);
  const { id, cell_type: type, ...fields } = value;
  const { notes, rest } = takeNotes(fields);
  const cell = cellData({ type, rest });
  if (typeof id === "string" && /^[\w-]{1,64}$/.test(id)) cell.id = id;
  if (!isKnownType(type)) return cell;

  const lines = [rest.source ?? ""].flat();
  if (lines.some((line) => typeof line !== "string"))
    throw new Error(`the source of ${place} is not text`);
  cell.source = lines.join("");
  delete rest.source;
  if (typeof notes.rival_of === "string") cell.rivalOf = notes.rival_of;
  if (type !== "code") return cell;

  const exactOutputs = rest.outputs ?? [];
  if (!Array.isArray(exactOutputs) || !exactOutputs.every(isFields))
    throw new Error(`the outputs of ${place} are not a list of objects`);
  const count = plain(rest.execution_count);
  cell.result = {
    run: runOf(notes.run),
    count: typeof count === "number" ? count : null,
    outputs: plain(exactOutputs) as Output[],
    exactOutputs,
  };
  delete rest.outputs;
  delete rest.execution_count;
  if (isFields(notes.guest))
    cell.guest = { kind: String(notes.guest.kind), kernel: String(notes.guest.kernel) };
  return cell;
}

function parse(text: string): Fields {
  if (text.trim() === "") throw new Error("it is empty");
  if (text.trimStart().startsWith("<"))
    throw new Error("it is a web page. Download the raw file, not the page that shows it");
  try {
    return fieldsOf(parseExactly(text));
  } catch (error) {
    if (/^<{7} /m.test(text)) throw new Error("it has a merge conflict that is not resolved");
    throw new Error(`it is not valid JSON (${messageOf(error)})`);
  }
}

/** The message of what it throws completes "This cannot be opened:". */
export function readNotebook(text: string): NotebookData {
  const { cells: given, ...fields } = parse(text);
  const version = Number(plain(fields.nbformat) ?? 4);
  if (version < 4)
    throw new Error(
      `it is in the old nbformat ${version}. Convert it with "jupyter nbconvert --to notebook"`,
    );
  if (version !== 4) throw new Error(`its nbformat is ${JSON.stringify(fields.nbformat)}, not 4`);
  if (!Array.isArray(given)) throw new Error("it has no list of cells, so it is not a notebook");

  const cells = given.map((cell, index) => readCell(cell, `cell ${index + 1}`));
  const taken = new Set<string>();
  for (const cell of cells) {
    if (taken.has(cell.id)) cell.id = randomId();
    taken.add(cell.id);
  }
  return { cells, ...takeNotes({ ...fields, nbformat: 4 }) };
}

function decode(bytes: Uint8Array): string {
  const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not text in UTF-8");
  }
}

export function readFile(bytes: Uint8Array): NotebookData {
  const { cells, rest } = readNotebook(decode(bytes));
  for (const cell of cells)
    Object.assign(cell, { guest: null, rivalOf: null, result: { ...cell.result, run: null } });
  return { cells, rest: { ...rest, nbformat_minor: rest.nbformat_minor ?? 0 }, notes: {} };
}

function writeCell(cell: CellData, notes: Fields | null): Fields {
  const { id, type, source, result } = cell;
  const fields: Fields = { cell_type: type, id, ...withNotes(cell.rest, notes) };
  if (type === "code") {
    delete fields.attachments;
    fields.execution_count = result.count;
    fields.outputs = result.exactOutputs ?? result.outputs;
  }
  if (isKnownType(type)) fields.source = source === "" ? [] : source.split(/(?<=\n)/);
  return fields;
}

/** A guest's outputs stay in the history, which may hold far more than a document can. */
export function storedCell(cell: CellData): Fields {
  const { guest, rivalOf } = cell;
  const result = guest && cell.result.isInHistory ? NO_RESULT : cell.result;
  const noted = result.run || guest || rivalOf;
  return writeCell(
    { ...cell, result },
    noted ? { run: result.run, guest, rival_of: rivalOf } : null,
  );
}

/** A cell that has not changed is not encoded again, so saving does not hold up typing. */
const encoded = new WeakMap<CellData, BlobPart>();

function encode(cell: CellData): BlobPart {
  let part = encoded.get(cell);
  if (part === undefined) {
    const text = stringifyWhole(storedCell(cell));
    part = text.length > 32_768 ? new Blob([text]) : text;
    encoded.set(cell, part);
  }
  return part;
}

export function writeDocument({ cells, rest, notes }: NotebookData): Blob {
  const parts = cells.flatMap((cell) => [",", encode(cell)]).slice(1);
  return new Blob(['{"cells":[', ...parts, "],", stringifyWhole(withNotes(rest, notes)).slice(1)]);
}

/** What does the same in a Python notebook as a guest's execution did. */
export const asPython = ({ guest, source }: CellData): string =>
  guest === null || guest.kind === "python" ? source : `%%bash\n${source}`;

export function writeFile({ cells, rest }: NotebookData): string {
  const hasIds = Number(plain(rest.nbformat_minor)) >= FIRST_MINOR_WITH_IDS;
  const written = cells.map((cell) => ({
    ...writeCell({ ...cell, source: asPython(cell) }, null),
    ...(!hasIds && { id: undefined }),
  }));
  return `${JSON.stringify({ cells: written, ...rest }, null, 1)}\n`;
}
