import { cellData } from "../document/cell";
import { blankNotebook } from "../document/ipynb";
import { outboxOf } from "../running/outbox";
import { createSession } from "./actions";

const INTRODUCTION = `# A year of sales

Change a cell and press **Shift-Enter** to run it. Drop a file on this page to work with your own data.`;

const TABLE = `import numpy as np
import pandas as pd

days = pd.date_range("2025-01-01", "2025-12-31")
steps = np.random.default_rng(7).normal(0.3, 3, (len(days), 3))
sales = pd.DataFrame(200 + steps.cumsum(axis=0), days, ["north", "south", "west"]).round()
sales.head(3)`;

const CHART = `monthly = sales.resample("MS").sum()
monthly.to_csv("monthly.csv")
monthly.plot(figsize=(8, 2.8), title="Units sold each month");`;

export async function runExample(): Promise<void> {
  const code = [cellData({ source: TABLE }), cellData({ source: CHART })];
  const cells = [cellData({ type: "markdown", source: INTRODUCTION }), ...code, cellData()];
  const session = await createSession("Example", blankNotebook(cells));
  outboxOf(session.id).post(code, null);
}
