import { type Signal, useSignal } from "@preact/signals";
import { FolderOpen, GitFork, Pause, Play, Plus, Trash2 } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { call, messageOf, pages, sessionPath } from "../api/client";
import type { Session, Usage } from "../api/types";
import { addressOf } from "../base/route";
import { Button, IconButton } from "../ui/button";
import { useDrop } from "../ui/drop";
import { counted, formatAge, formatBytes, formatDuration, MIB } from "../ui/format";
import { usePolling } from "../ui/polling";
import { Problem } from "../ui/problem";
import { attempt } from "../ui/toast";
import { Logo, SignOutButton, ThemeButton } from "../ui/topbar";
import {
  chooseFile,
  createSession,
  deleteSession,
  forkSession,
  openFile,
  pauseSession,
  titleOf,
} from "./actions";
import { runExample } from "./example";
import { StateBadge } from "./state";
import "./sessions.css";

const POLL_MS = 2500;
const PAGE_ROWS = 30;

interface Page {
  sessions: Session[];
  next: string | null;
  unavailable_nodes?: string[];
}

async function listSessions(): Promise<{ sessions: Session[]; unavailable: string[] }> {
  const sessions: Session[] = [];
  const unavailable = new Set<string>();
  for await (const page of pages<Page>("v1/sessions?limit=1000")) {
    sessions.push(...page.sessions);
    for (const node of page.unavailable_nodes ?? []) unavailable.add(node);
  }
  sessions.sort((one, other) => other.created_at.localeCompare(one.created_at));
  return { sessions, unavailable: [...unavailable] };
}

function matches(session: Session, filter: string): boolean {
  const words = [session.id, session.name, session.state, ...Object.values(session.metadata)];
  return words.some((word) => word?.toLowerCase().includes(filter.trim().toLowerCase()));
}

function detailsOf(session: Session): string {
  const labels = Object.entries(session.metadata).filter(([name]) => name !== "title");
  const names = [session.name, session.id].filter((name) => name && name !== titleOf(session));
  return [...labels.map((label) => label.join("=")), ...names].join(" · ");
}

function Row({ session, refresh }: { session: Session; refresh: () => void }) {
  const usage = useSignal<Usage | undefined>(undefined);
  const isLive = session.state !== "paused";
  useEffect(() => {
    call<Session>("GET", sessionPath(session.id)).then(
      (detailed) => (usage.value = detailed.usage),
      () => {}, // The next listing shows what is wrong.
    );
  }, [isLive ? session : session.last_used_at]);

  const title = titleOf(session);
  const act = (action: (session: Session) => Promise<unknown>) => () =>
    attempt(() => action(session)).then(refresh);
  const live = isLive ? usage.value : undefined;
  return (
    <tr>
      <th scope="row">
        <a href={addressOf(session.id)}>{title}</a>
        <code class="muted">{detailsOf(session)}</code>
      </th>
      <td>
        <StateBadge state={session.state} />
      </td>
      <td class="optional" title={new Date(session.created_at).toLocaleString()}>
        {formatAge(session.created_at)}
      </td>
      <td class="optional" title={new Date(session.last_used_at).toLocaleString()}>
        {formatAge(session.last_used_at)}
      </td>
      <td class="number optional">{live ? formatBytes(live.memory_mb * MIB) : "–"}</td>
      <td class="number optional">{live ? formatDuration(live.cpu_seconds * 1000) : "–"}</td>
      <td class="number optional">{usage.value ? formatBytes(usage.value.disk_mb * MIB) : "–"}</td>
      <td class="row-actions">
        <IconButton
          icon={Pause}
          label={`Pause ${title}`}
          disabled={!isLive}
          onClick={act(pauseSession)}
        />
        <IconButton icon={GitFork} label={`Fork ${title}`} onClick={act(forkSession)} />
        <IconButton icon={Trash2} label={`Delete ${title}`} onClick={act(deleteSession)} />
      </td>
    </tr>
  );
}

function Table({ sessions, refresh }: { sessions: Session[]; refresh: () => void }) {
  const rows = useSignal(PAGE_ROWS);
  if (sessions.length === 0) return <p class="empty">No session matches.</p>;
  return (
    <>
      <table class="sessions">
        <thead>
          <tr>
            <th>Session</th>
            <th>State</th>
            <th class="optional">Created</th>
            <th class="optional">Last used</th>
            <th class="number optional">Memory</th>
            <th class="number optional">CPU</th>
            <th class="number optional">Disk</th>
            <th>
              <span class="visually-hidden">Actions</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {sessions.slice(0, rows.value).map((session) => (
            <Row key={session.id} session={session} refresh={refresh} />
          ))}
        </tbody>
      </table>
      {sessions.length > rows.value && (
        <p class="empty">
          <Button onClick={() => (rows.value += PAGE_ROWS)}>
            Show more of {counted(sessions.length, "session")}
          </Button>
        </p>
      )}
    </>
  );
}

function Starters({ primary }: { primary?: "primary" }) {
  return (
    <>
      <Button icon={FolderOpen} onClick={() => attempt(chooseFile)}>
        Open .ipynb
      </Button>
      <Button kind={primary} icon={Plus} onClick={() => attempt(() => createSession())}>
        New session
      </Button>
    </>
  );
}

function Welcome() {
  const command = `curl -X POST ${new URL("v1/sessions", location.href)} \\\n  -H "Authorization: Bearer $KEY"`;
  return (
    <section class="welcome">
      <h1>Start your first session</h1>
      <p class="muted">
        A session is a sandbox with its own Python kernel and files. Work in one here, or open one
        that an agent is using, watch it, and step in.
      </p>
      <div class="welcome-buttons">
        <Button kind="primary" icon={Play} onClick={() => attempt(runExample)}>
          Run an example
        </Button>
        <Starters />
      </div>
      <p class="muted">Sessions that programs create with this key appear here too:</p>
      <pre>{command}</pre>
    </section>
  );
}

function Unavailable({ nodes }: { nodes: string[] }) {
  return (
    <div class="notice warning" role="status">
      <p>
        Some sessions may be missing from this list. They return when their node answers again:{" "}
        {nodes.join(", ")}.
      </p>
    </div>
  );
}

function Heading({ filter }: { filter: Signal<string> }) {
  return (
    <div class="list-head">
      <h1>Sessions</h1>
      <input
        class="field"
        type="search"
        placeholder="Filter"
        aria-label="Filter sessions"
        value={filter}
        onInput={(event) => (filter.value = event.currentTarget.value)}
      />
      <Starters primary="primary" />
    </div>
  );
}

export function SessionList() {
  const sessions = useSignal<Session[] | null>(null);
  const unavailable = useSignal<string[]>([]);
  const problem = useSignal("");
  const filter = useSignal("");
  const refresh = usePolling(POLL_MS, async () => {
    try {
      const listing = await listSessions();
      sessions.value = listing.sessions;
      unavailable.value = listing.unavailable;
      problem.value = "";
    } catch (error) {
      problem.value = messageOf(error);
    }
  });
  const isDragging = useDrop(({ files: [file] }) => file && attempt(() => openFile(file)));
  useEffect(() => {
    document.title = "Sessions · warmcell";
  }, []);

  return (
    <div class="app">
      <header class="topbar">
        <Logo />
        <span class="spacer" />
        <ThemeButton />
        <SignOutButton />
      </header>
      <main class="list">
        {problem.value && <Problem error={problem.value} />}
        {unavailable.value.length > 0 && <Unavailable nodes={unavailable.value} />}
        {sessions.value?.length === 0 && <Welcome />}
        {!!sessions.value?.length && (
          <>
            <Heading filter={filter} />
            <Table
              sessions={sessions.value.filter((session) => matches(session, filter.value))}
              refresh={refresh}
            />
          </>
        )}
        {isDragging && <div class="drop-sheet">Drop an .ipynb file to open it</div>}
      </main>
    </div>
  );
}
