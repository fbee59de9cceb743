// A program that was written for E2B. It finds the server through the environment alone.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "@e2b/code-interpreter";
import { Sandbox as BaseSandbox, CommandExitError, FileType, TimeoutError, Volume } from "e2b";

const bytes = (text) => new TextEncoder().encode(text);

async function until(condition) {
  while (!(await condition())) await sleep(10);
}

async function value(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
}

async function code(sandbox) {
  const heard = [];
  const execution = await sandbox.runCode(
    "import os, sys; print(os.environ['WHO'], os.environ['ONCE']); print('é\\u2028', file=sys.stderr); 6 * 7",
    { envs: { ONCE: "once" }, onStdout: (message) => heard.push(message.line) },
  );
  assert.equal(execution.text, "42");
  assert.equal(heard.join(""), "Zoë once\n");
  assert.equal(execution.logs.stderr.join(""), "é\u2028\n");

  const { error } = await sandbox.runCode("1 / 0");
  assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);

  const frame = await sandbox.runCode("import pandas; pandas.DataFrame({'a': [1.5, None]})");
  assert.deepEqual(frame.results[0].data, { a: [1.5, null] });

  const plot = "import matplotlib.pyplot as plt; plt.bar(['x'], [3]); plt.title('T'); plt.show()";
  const [figure] = (await sandbox.runCode(plot)).results;
  assert.equal(Buffer.from(figure.png, "base64").toString("latin1", 1, 4), "PNG");
  assert.deepEqual([figure.chart.type, figure.chart.title], ["bar", "T"]);

  await assert.rejects(
    sandbox.runCode("import time; time.sleep(1000)", { timeoutMs: 300 }),
    TimeoutError,
  );
  assert.equal(await value(sandbox, "'free again'"), "free again");
}

async function contexts(sandbox) {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  assert.equal(await value(sandbox, "own = 1; import os; os.getcwd()", { context }), "/tmp");
  assert.equal(await value(sandbox, "'own' in dir()"), "False");
  await sandbox.restartCodeContext(context);
  assert.equal(await value(sandbox, "'own' in dir()", { context }), "False");

  const isListed = async () => (await sandbox.listCodeContexts()).some((c) => c.id === context.id);
  assert.ok(await isListed());
  await sandbox.removeCodeContext(context);
  assert.ok(!(await isListed()));

  const shell = await sandbox.runCode("echo $((6 * 7))", { language: "bash" });
  assert.equal(shell.logs.stdout.join(""), "42\n");
  // After a refusal the SDK leaves its timer running, which would keep Node waiting.
  await assert.rejects(sandbox.runCode("1", { language: "r", requestTimeoutMs: 0 }), /501/);
}

async function files(sandbox) {
  const odd = 'dir/a "b" ü+%.txt';
  assert.equal((await sandbox.files.write(odd, "text")).path, `/home/user/${odd}`);
  await sandbox.files.write([
    { path: "dir/one", data: new Uint8Array([0, 255]).buffer },
    { path: "/tmp/empty", data: "" },
  ]);
  await sandbox.files.write("dir/packed", new Blob(["z".repeat(1e6)]).stream(), { gzip: true });

  assert.equal(await sandbox.files.read(odd), "text");
  assert.equal(await sandbox.files.read("/tmp/empty"), "");
  assert.deepEqual([...(await sandbox.files.read("dir/one", { format: "bytes" }))], [0, 255]);
  const stream = await sandbox.files.read("dir/packed", { format: "stream" });
  assert.equal((await new Response(stream).text()).length, 1e6);

  assert.deepEqual(
    [await sandbox.files.makeDir("dir/sub"), await sandbox.files.makeDir("dir/sub")],
    [true, false],
  );
  await sandbox.files.rename("dir/one", "dir/sub/two");
  await sandbox.files.remove(odd);
  assert.equal(await sandbox.files.exists(odd), false);
  const names = (await sandbox.files.list("dir", { depth: 2 })).map((entry) => entry.name);
  assert.deepEqual(names, ["packed", "sub", "two"]);
  const info = await sandbox.files.getInfo("dir/sub/two");
  assert.deepEqual([info.type, info.size, info.owner], [FileType.FILE, 2, "user"]);

  const form = new FormData();
  form.append("file", new Blob(["signed"]));
  assert.ok((await fetch(await sandbox.uploadUrl("by url"), { method: "POST", body: form })).ok);
  const url = await sandbox.downloadUrl("by url", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "signed");
}

async function watch(sandbox) {
  const seen = [];
  const watcher = await sandbox.files.watchDir("dir", (event) => seen.push(event), {
    recursive: true,
  });
  await value(sandbox, "open('dir/sub/new', 'w').write('x')");
  await until(() => seen.some((event) => event.type === "write"));
  assert.deepEqual([seen[0].name, seen[0].type], ["sub/new", "create"]);
  await watcher.stop();
}

async function commands(sandbox) {
  const result = await sandbox.commands.run("echo $WHO $ONCE; pwd >&2", {
    cwd: "/tmp",
    envs: { ONCE: "once" },
  });
  assert.deepEqual([result.stdout, result.stderr], ["Zoë once\n", "/tmp\n"]);
  await assert.rejects(
    sandbox.commands.run("exit 3"),
    (error) => error instanceof CommandExitError && error.exitCode === 3,
  );
  await assert.rejects(sandbox.commands.run("id", { user: "root" }), /no root/);

  const started = await sandbox.commands.run("cat", { background: true, stdin: true });
  await started.disconnect();
  assert.ok((await sandbox.commands.list()).some((command) => command.pid === started.pid));
  const cat = await sandbox.commands.connect(started.pid);
  await sandbox.commands.sendStdin(cat.pid, "fed\n");
  await sandbox.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "fed\n");

  const sleeper = await sandbox.commands.run("sleep 1000", { background: true });
  assert.ok(await sleeper.kill());
  await assert.rejects(sleeper.wait(), CommandExitError);
}

async function terminal(sandbox) {
  let screen = "";
  const onData = (data) => {
    screen += Buffer.from(data);
  };
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await sandbox.pty.resize(shell.pid, { cols: 100, rows: 30 });
  await sandbox.pty.sendInput(shell.pid, bytes("stty size; exit\n"));
  assert.equal((await shell.wait()).exitCode, 0);
  assert.match(screen, /30 100\r\n/);
}

async function git(sandbox) {
  await sandbox.git.configureUser("Test", "test@example.com");
  await sandbox.git.init("/home/user/repo", { initialBranch: "main" });
  await sandbox.files.write("repo/README", "read me");
  await sandbox.git.add("/home/user/repo");
  await sandbox.git.commit("/home/user/repo", "Begin");
  await sandbox.git.clone("/home/user/repo", { path: "/home/user/clone" });
  const status = await sandbox.git.status("/home/user/clone");
  assert.deepEqual([status.currentBranch, status.isClean], ["main", true]);
  assert.equal(await sandbox.files.read("clone/README"), "read me");
}

async function lifetime(sandbox, metadata) {
  await sandbox.setTimeout(2_000_000);
  const info = await sandbox.getInfo();
  assert.deepEqual([info.metadata, info.state], [metadata, "running"]);
  assert.ok(info.endAt - info.startedAt >= 2_000_000);
  assert.ok((await sandbox.getMetrics())[0].memUsed > 0);

  await value(sandbox, "kept = 7");
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal(await value(await Sandbox.connect(sandbox.sandboxId), "kept"), "7");

  const [fork] = await sandbox.fork();
  const pages = Sandbox.list({ query: { metadata, state: ["running"] }, limit: 1 });
  assert.equal((await pages.nextItems())[0].sandboxId, fork.sandboxId);
  assert.equal((await pages.nextItems())[0].sandboxId, sandbox.sandboxId);
  assert.equal(pages.hasNext, false);

  const { snapshotId } = await fork.createSnapshot({ name: "team/from-js" });
  assert.equal((await fork.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  await fork.kill();
  const copy = await BaseSandbox.create(snapshotId);
  assert.equal(await copy.files.read("repo/README"), "read me");
  assert.ok(await Sandbox.deleteSnapshot(snapshotId));
  await copy.kill();
  assert.equal(await Sandbox.kill(copy.sandboxId), false);
  await assert.rejects(Volume.create("data"), /does not support volumes/);
}

const metadata = { "a b": `c&d=é ${process.pid}` };
const sandbox = await Sandbox.create({ metadata, envs: { WHO: "Zoë" }, timeoutMs: 1_000_000 });
try {
  for (const area of [code, contexts, files, watch, commands, terminal, git, lifetime]) {
    await area(sandbox, metadata);
    console.log(area.name);
  }
} finally {
  await sandbox.kill();
}
