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

/** An output's script can forge any of these. `png` is a chart to save, as a `data:` address. */
export type Report = { height: number } | { png: string };

export const report = (news: Report): void => parent.postMessage(news, "*");
