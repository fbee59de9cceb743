/** Runs in the sandboxed frame, which has no origin, no key and no network. */
import { drawChart } from "./chart";
import { type Order, report } from "./messages";

const PLAIN_PAGE = `<!doctype html><style>
  body { margin: 8px; background: #fff; color: #1f1d1a; font: 14px/1.5 system-ui, sans-serif }
</style>`;

const heights = new ResizeObserver(() => {
  const { body } = document;
  const height = Math.max(body?.parentElement?.offsetHeight ?? 0, body?.scrollHeight ?? 0);
  report({ height });
});

/** This also removes the listener below, so a frame is written once. */
function writePage(html: string) {
  document.open();
  document.write(PLAIN_PAGE + html);
  document.close();
}

addEventListener("message", async ({ source, data }: MessageEvent<Order>) => {
  if (source !== parent) return;
  if (data.kind === "html") writePage(data.html);
  else await drawChart(data);
  heights.observe(document.documentElement);
});
