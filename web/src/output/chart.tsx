import address from "plotly.js-dist-min/plotly.min.js?url";
import { useMemo, useState } from "preact/hooks";
import { save } from "../files/workspace";
import type { ChartTheme, Order } from "../frame/messages";
import { useLoaded } from "../ui/loading";
import { theme } from "../ui/theme";
import { Frame } from "./frame";

let fetched: Promise<Blob> | undefined;

/** A frame may fetch nothing, so the page fetches plotly, once, and hands it to each. */
function plotly(): Promise<Blob> {
  fetched ??= fetch(new URL(address, import.meta.url))
    .then((response) => (response.ok ? response.blob() : Promise.reject(response.status)))
    .catch(() => {
      fetched = undefined;
      throw new Error("plotly did not load");
    });
  return fetched;
}

function chartTheme(scheme: ChartTheme["scheme"]): ChartTheme {
  const style = getComputedStyle(document.documentElement);
  return {
    scheme,
    background: style.getPropertyValue("--bg"),
    text: style.getPropertyValue("--text"),
    grid: style.getPropertyValue("--border"),
  };
}

const savePicture = (address: string) => save(address, "chart.png");

/** `figure` is JSON. */
export function Chart({ figure }: { figure: string }) {
  const [isNear, setNear] = useState(false);
  const { value: library, error } = useLoaded(isNear ? plotly : null, []);
  const scheme = theme.value;
  const order = useMemo<Order | undefined>(
    () => library && { kind: "plotly", figure, library, theme: chartTheme(scheme) },
    [figure, library, scheme],
  );
  if (error) return <p class="notice warning">Plotly did not load. Reload to see this chart.</p>;
  return (
    <Frame
      title="Plotly chart"
      height={420}
      order={order}
      onLoad={() => setNear(true)}
      onPicture={savePicture}
    />
  );
}
