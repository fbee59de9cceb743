/** Draws a plotly figure. The script is ours, and the figure is a stranger's. */
import { type Fields, fieldsOf } from "../base/json";
import "./chart.css";
import { type ChartTheme, type Order, report } from "./messages";

declare const Plotly: {
  newPlot(element: HTMLElement, figure: object): Promise<unknown>;
  toImage(element: HTMLElement, options: object): Promise<string>;
  Icons: { camera: object };
};

/** Of a figure's own settings, those that name no address and add no button. */
const SETTINGS = ["displayModeBar", "staticPlot", "scrollZoom", "doubleClick", "showTips"];
const OUR_SETTINGS = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["toImage", "sendChartToCloud"],
};
const MAPS = /^(?:scattergeo|choropleth|(?:scatter|choropleth|density)map(?:box)?)$/;
const DEFAULT_HEIGHT = 420;
const DEFAULT_TEMPLATE_BACKGROUND = "#E5ECF6";

const chart = document.createElement("div");
const note = document.createElement("p");
let libraryLoaded: Promise<void> | undefined;

// A label may hold a link, and a browser connects to its host even where it may not go there.
new MutationObserver(() => {
  for (const link of chart.querySelectorAll("a[*|href]"))
    for (const name of ["href", "xlink:href"]) link.removeAttribute(name);
}).observe(chart, { subtree: true, childList: true });

export async function drawChart({ figure, library, theme }: Order & { kind: "plotly" }) {
  document.documentElement.style.colorScheme = theme.scheme;
  document.body.append(chart);
  note.remove();
  try {
    libraryLoaded ??= run(library);
    await libraryLoaded;
    await plot(fieldsOf(JSON.parse(figure)), theme);
  } catch (error) {
    note.textContent = `This chart cannot be drawn: ${error instanceof Error ? error.message : error}`;
    chart.replaceWith(note);
  }
}

async function run(library: Blob) {
  const script = document.createElement("script");
  script.textContent = await library.text();
  document.head.append(script);
}

async function plot({ data, layout, frames, config }: Fields, theme: ChartTheme) {
  if (!Array.isArray(data)) throw new Error("its `data` is not a list.");
  if (data.some((trace) => MAPS.test(String(fieldsOf(trace).type))))
    throw new Error("maps are fetched from the internet, and outputs may not reach it.");
  const { height } = fieldsOf(layout);
  chart.style.height = `${typeof height === "number" ? height : DEFAULT_HEIGHT}px`;
  const settings = Object.entries(fieldsOf(config)).filter(([name]) => SETTINGS.includes(name));
  await Plotly.newPlot(chart, {
    data,
    frames,
    layout: themed(fieldsOf(layout), theme),
    config: {
      ...Object.fromEntries(settings),
      ...OUR_SETTINGS,
      modeBarButtonsToAdd: [saveButton()],
    },
  });
}

/** In place of plotly's own, because the sandbox allows no download. */
function saveButton() {
  const click = async () =>
    report({ png: await Plotly.toImage(chart, { width: null, height: null, scale: 2 }) });
  return { name: "Save as PNG", icon: Plotly.Icons.camera, click };
}

/** A figure that chose its own template or background keeps its colours. */
function themed(layout: Fields, { scheme, background, text, grid }: ChartTheme): Fields {
  const template = fieldsOf(layout.template);
  const old = fieldsOf(template.layout);
  const isDefault =
    (old.plot_bgcolor ?? DEFAULT_TEMPLATE_BACKGROUND) === DEFAULT_TEMPLATE_BACKGROUND;
  if (scheme === "light" || !isDefault || layout.paper_bgcolor || layout.plot_bgcolor)
    return layout;

  const lines = { gridcolor: grid, linecolor: grid, zerolinecolor: grid };
  const axis = (name: string) => ({ ...fieldsOf(old[name]), ...lines });
  const wall = { ...lines, backgroundcolor: background };
  const dark = {
    paper_bgcolor: background,
    plot_bgcolor: background,
    font: { color: text },
    xaxis: axis("xaxis"),
    yaxis: axis("yaxis"),
    scene: { xaxis: wall, yaxis: wall, zaxis: wall },
    polar: { bgcolor: background, angularaxis: lines, radialaxis: lines },
    ternary: { bgcolor: background, aaxis: lines, baxis: lines, caxis: lines },
  };
  const cells = { fill: { color: background }, line: { color: grid } };
  const data = { ...fieldsOf(template.data), table: [{ cells, header: cells }] };
  return { ...layout, template: { data, layout: { ...old, ...dark } } };
}
