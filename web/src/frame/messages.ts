/** What the page and its sandboxed frame say to each other. */

export interface ChartTheme {
  scheme: "light" | "dark";
  background: string;
  text: string;
  grid: string;
}

export type Order =
  | { kind: "html"; html: string }
  | { kind: "plotly"; figure: string; library: Blob; theme: ChartTheme };

/** An output's script can forge this. */
export interface Report {
  height: number;
}
