// Drives a server with an official TypeScript client. test_mcp_typescript.py runs this.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

const { url, key, modules, options, version } = JSON.parse(process.env.SETTINGS);
const { Client, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(name)))),
);

const client = new Client({ name: "typescript-test", version: "1" }, options);
const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${key}` } },
});
await client.connect(transport);
assert.equal(transport.protocolVersion, version);

function call(name, args, requestOptions) {
  // Version 1 takes a schema before the options.
  const rest = modules[0].includes("/sdk/") ? [undefined, requestOptions] : [requestOptions];
  return client.callTool({ name, arguments: args }, ...rest);
}

async function firstLine(name, args) {
  const { isError, content } = await call(name, args);
  assert.equal(isError, false, content[0].text);
  return content[0].text.split("\n")[0];
}

assert.equal((await client.listTools()).tools.length, 6);
await firstLine("write_file", { path: "a.txt", content: "naïve\n" });
assert.equal(await firstLine("read_file", { path: "a.txt" }), "naïve");
assert.equal(await firstLine("list_files", {}), "a.txt (7 bytes)");
assert.equal(await firstLine("search_files", { pattern: "ï" }), "a.txt:1:naïve");
assert.equal(await firstLine("run_command", { command: "cat a.txt" }), "naïve");
await firstLine("run_python", { code: "kept = 41" });
assert.equal((await call("run_python", { code: "kept", session: "apart" })).isError, true);
await assert.rejects(call("absent", {}), { code: -32602 });

const drawn = await call("run_python", {
  code: `import IPython.display, PIL.Image
PIL.Image.new("L", (1, 1)).save("dot.png")
IPython.display.Image("dot.png")`,
});
const image = drawn.content.find((item) => item.type === "image");
const link = drawn.content.find((item) => item.type === "resource_link");
assert.equal(
  Buffer.from(await (await fetch(link.uri)).arrayBuffer()).toString("base64"),
  image.data,
);

const endless = "kept += 1; print('begun'); open('begun', 'w'); import time; time.sleep(3600)";
const onProgress = new AbortController();
await assert.rejects(
  call(
    "run_python",
    { code: endless, timeout_s: 0 },
    {
      signal: onProgress.signal,
      onprogress: ({ message }) => message === "begun" && onProgress.abort(),
    },
  ),
);
assert.ok(onProgress.signal.aborted);
assert.equal(await firstLine("run_python", { code: "import os; os.remove('begun'); kept" }), "42");

// Without progress the reply is not a stream.
const onFile = new AbortController();
const cancelled = assert.rejects(
  call("run_python", { code: endless, timeout_s: 0 }, { signal: onFile.signal }),
);
while ((await call("read_file", { path: "begun" })).isError) await sleep(10);
onFile.abort();
await cancelled;
assert.equal(await firstLine("run_python", { code: "kept" }), "43");

await transport.terminateSession();
await client.close();
console.log("passed");
