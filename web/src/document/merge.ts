/** A three-way merge of lists of cells, in which nothing that either side wrote is lost. */
import { type CellData, randomId, type Writing } from "./cell";
import { later } from "./result";

const byId = <T extends Writing>(cells: T[]) => new Map(cells.map((cell) => [cell.id, cell]));

const agree = (one: Writing, other: Writing | undefined): boolean =>
  one.type === other?.type && one.source === other.source;

/** The ids of `leading`, and each other one of `trailing` after the one that it follows there. */
function weave(leading: Writing[], trailing: Writing[]): string[] {
  const followers = new Map(leading.map(({ id }) => [id, [id]]));
  const start: string[] = [];
  let place = start;
  for (const { id } of trailing) {
    const known = followers.get(id);
    if (known) place = known;
    else place.push(id);
  }
  return [...start, ...[...followers.values()].flat()];
}

function isReordered(base: Writing[], cells: Writing[]): boolean {
  const places = new Map(base.map(({ id }, place) => [id, place]));
  const order = cells.flatMap(({ id }) => places.get(id) ?? []);
  return order.some((place, index) => place < (order[index - 1] ?? 0));
}

function mergeCell(base?: Writing, ours?: CellData, theirs?: CellData): CellData[] {
  if (!ours || !theirs) {
    const survivor = ours ?? theirs;
    return survivor && !agree(survivor, base) ? [survivor] : []; // An edit outweighs a deletion.
  }
  const result = later(ours.result, theirs.result);
  const rivalOf = ours.rivalOf && theirs.rivalOf;
  if (agree(ours, theirs) || agree(ours, base)) return [{ ...theirs, result, rivalOf }];
  if (agree(theirs, base)) return [{ ...ours, result, rivalOf }];

  // Theirs keeps the id, so that both people can type on without clashing again.
  return [theirs, { ...ours, id: randomId(), rivalOf: ours.id, result: settled(ours) }];
}

/** A cell with a new id hears no more of a run that is under way. */
const settled = ({ result }: CellData) => ({ ...result, run: null, prompt: null });

export function merge(base: Writing[], ours: CellData[], theirs: CellData[]): CellData[] {
  const [inBase, inOurs, inTheirs] = [byId(base), byId(ours), byId(theirs)];
  const order = isReordered(base, ours) ? weave(ours, theirs) : weave(theirs, ours);
  return order.flatMap((id) => mergeCell(inBase.get(id), inOurs.get(id), inTheirs.get(id)));
}
