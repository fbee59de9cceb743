// Usage: node build.js FOLDER
// Replaces FOLDER with what the server serves: the two pages, and assets/, whose names change
// with their contents. Scripts and styles have a gzipped copy beside them.

import fs from "node:fs/promises";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import zlib from "node:zlib";
import esbuild from "esbuild";

/** @typedef {{ name: string, contents: string | Uint8Array }} Output */

const SOURCE = path.dirname(fileURLToPath(import.meta.url));

/** @type {esbuild.Plugin} The imports that assets.d.ts declares. */
const suffixes = {
  name: "suffixes",
  setup(build) {
    /** @type {Record<string, esbuild.Loader>} */
    const loaders = { "?url": "file", "?text": "text" };
    build.onLoad({ filter: /./ }, async (file) => {
      const loader = loaders[file.suffix];
      return loader && { contents: await fs.readFile(file.path), loader };
    });
  },
};

/** @satisfies {esbuild.BuildOptions} */
const COMMON = {
  absWorkingDir: SOURCE,
  outdir: "assets",
  bundle: true,
  minify: true,
  target: ["chrome111", "firefox115", "safari16.4"],
  // All of those read WOFF2, so KaTeX's other formats are left out.
  loader: { ".woff2": "file", ".woff": "empty", ".ttf": "empty", ".svg": "dataurl" },
  plugins: [suffixes],
  write: false,
  logLevel: "warning",
};

/**
 * @param {string} name
 * @param {string} before A closing tag.
 * @param {string[]} tags
 * @returns {Promise<Output>}
 */
async function pageWith(name, before, tags) {
  const html = await fs.readFile(path.join(SOURCE, name), "utf8");
  return { name, contents: html.replace(before, () => [...tags, before].join("\n")) };
}

/** @returns {Promise<Output[]>} */
async function buildNotebook() {
  const entry = "src/main.tsx";
  const { metafile, outputFiles } = await esbuild.build({
    ...COMMON,
    entryPoints: [entry],
    entryNames: "[name]-[hash]",
    format: "esm",
    splitting: true,
    metafile: true,
  });
  const tags = Object.entries(metafile.outputs)
    .filter(([, output]) => output.entryPoint === entry)
    .flatMap(([script, { cssBundle, imports }]) => [
      ...(cssBundle ? [`<link rel="stylesheet" href="${cssBundle}">`] : []),
      `<script type="module" src="${script}"></script>`,
      // Naming what it imports saves the browser a round trip.
      ...imports
        .filter(({ kind }) => kind === "import-statement")
        .map((chunk) => `<link rel="modulepreload" href="${chunk.path}">`),
    ]);
  return [
    await pageWith("index.html", "</head>", tags),
    ...outputFiles.map((file) => ({
      name: path.relative(SOURCE, file.path),
      contents: file.contents,
    })),
  ];
}

/** The frame may fetch nothing, so its script and its styles are inside it. */
async function buildFrame() {
  const { outputFiles } = await esbuild.build({ ...COMMON, entryPoints: ["src/frame/main.ts"] });
  const tags = outputFiles.map((file) =>
    file.path.endsWith(".css") ? `<style>${file.text}</style>` : `<script>${file.text}</script>`,
  );
  return pageWith("frame.html", "</body>", tags);
}

/**
 * @param {string} folder
 * @param {Output} output
 */
async function write(folder, { name, contents }) {
  const file = path.join(folder, name);
  await fs.writeFile(file, contents);
  if (/\.(js|css)$/.test(name)) {
    await fs.writeFile(`${file}.gz`, await promisify(zlib.gzip)(contents));
  }
}

const folder = process.argv[2];
if (!folder) throw new Error("usage: node build.js FOLDER");
const pages = await Promise.all([buildNotebook(), buildFrame()]).catch((error) => {
  if (error.errors) process.exit(1); // esbuild has printed them.
  throw error;
});

// Never written over, because a server that is running has the old files mapped.
const draft = `${path.resolve(folder)}.draft`;
await fs.rm(draft, { recursive: true, force: true });
await fs.mkdir(path.join(draft, "assets"), { recursive: true });
await Promise.all(pages.flat().map((output) => write(draft, output)));
await fs.rm(folder, { recursive: true, force: true });
await fs.rename(draft, folder);
