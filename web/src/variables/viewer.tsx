import { useState } from "preact/hooks";
import { Dialog } from "../ui/dialog";
import { counted } from "../ui/format";
import { Grid, PAGE_ROWS, Pager } from "../ui/grid";
import { useLoaded } from "../ui/loading";
import { Problem } from "../ui/problem";
import { checkAwake, type Detail, readVariable, shapeOf, type Variable } from "./inspect";
import { cellOf } from "./values";

const PAGE_CELLS = 10_000;

interface Props {
  session: string;
  variable: Variable;
  onClose: () => void;
}

export default function Viewer({ session, variable, onClose }: Props) {
  const [wanted, setWanted] = useState({ start: 0 }); // An object, so that asking again is news.
  const width = Math.min(variable.shape?.[1] || 1, 1000);
  const limit = Math.min(PAGE_ROWS, Math.floor(PAGE_CELLS / width));
  const { value: page, error } = useLoaded(
    async (signal) => {
      await checkAwake(session, signal);
      const rows = { ...wanted, limit };
      return { ...wanted, detail: await readVariable(session, variable.name, rows, signal) };
    },
    [wanted],
  );
  return (
    <Dialog title={variable.name} wide={page?.detail.rows !== undefined} onClose={onClose}>
      <p class="variable-facts">
        {[variable.type, shapeOf(page?.detail ?? variable)].filter(Boolean).join(" · ")}
      </p>
      {error !== undefined && <Problem error={error} />}
      {page && <Page {...page} limit={limit} onMove={(start) => setWanted({ start })} />}
      {!page && !error && <p class="empty">Loading…</p>}
    </Dialog>
  );
}

interface PageProps {
  detail: Detail;
  start: number;
  limit: number;
  onMove: (start: number) => void;
}

function Page({ detail, start, limit, onMove }: PageProps) {
  const { columns, index, rows, shape, preview } = detail;
  if (!columns || !rows) return <pre class="variable-whole">{preview ?? "It has no preview."}</pre>;
  const [total = rows.length, width = columns.length] = shape ?? [];
  return (
    <>
      <Grid
        key={start}
        columns={columns.map(({ name, dtype }) => ({ name: cellOf(name).text, detail: dtype }))}
        labels={rows.map((_, n) => cellOf(index ? (index[n] ?? null) : start + n).text)}
        rows={rows.map((row) => row.map((value, place) => cellOf(value, columns[place]?.dtype)))}
      />
      <Pager start={start} count={rows.length} total={total} step={limit} onMove={onMove}>
        {width > columns.length && `The first ${columns.length.toLocaleString("en")} of `}
        {counted(width, "column")}
      </Pager>
    </>
  );
}
