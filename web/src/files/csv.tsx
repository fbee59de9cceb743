import Papa from "papaparse";
import { useMemo, useState } from "preact/hooks";
import { counted } from "../ui/format";
import { Grid, type GridCell, PAGE_ROWS, Pager } from "../ui/grid";

const MOST_COLUMNS = 200;
const NUMBER = /^[-+]?[\d.,]*\d(?:e[-+]?\d+)?%?$/i;
/** Excel's way to name the separator. */
const SEPARATOR_LINE = /^sep=(.)\r?\n/;

function parse(text: string, isWhole: boolean) {
  const { data: records } = Papa.parse<string[]>(text.replace(SEPARATOR_LINE, ""), {
    delimiter: SEPARATOR_LINE.exec(text)?.[1] ?? "",
    skipEmptyLines: true,
  });
  if (!isWhole && records.length > 1) records.pop();
  const width = records.reduce((widest, record) => Math.max(widest, record.length), 0);
  return { header: records[0] ?? [], records: records.slice(1), width };
}

/** Values are shown as they are written: "007" is not 7. */
export function Csv({ text, isWhole }: { text: string; isWhole: boolean }) {
  const { header, records, width } = useMemo(() => parse(text, isWhole), [text, isWhole]);
  const [start, setStart] = useState(0);
  const places = Array.from({ length: Math.min(width, MOST_COLUMNS) }, (_, place) => place);
  const cell = (text = ""): GridCell => ({ text, kind: NUMBER.test(text) ? "number" : "text" });
  const page = records.slice(start, start + PAGE_ROWS);
  return (
    <>
      <Grid
        key={start}
        columns={places.map((place) => ({ name: header[place] ?? "" }))}
        labels={page.map((_, n) => String(start + n + 1))}
        rows={page.map((record) => places.map((place) => cell(record[place])))}
      />
      <Pager start={start} count={page.length} total={records.length} onMove={setStart}>
        {width > MOST_COLUMNS && `The first ${MOST_COLUMNS} of `}
        {counted(width, "column")}
      </Pager>
    </>
  );
}
