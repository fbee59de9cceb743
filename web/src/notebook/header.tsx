import { type Signal, useComputed } from "@preact/signals";
import { type LucideIcon, Moon, PanelLeft, Sun } from "lucide-preact";
import { isTransient } from "../api/client";
import { LIST_ADDRESS } from "../base/route";
import type { Desk } from "../desk/desk";
import { retitle, titleOf } from "../sessions/actions";
import { StateBadge } from "../sessions/state";
import { Button, IconButton } from "../ui/button";
import { formatBytes, MIB } from "../ui/format";
import { Menu } from "../ui/menu";
import { usePolling } from "../ui/polling";
import { theme, toggleTheme } from "../ui/theme";
import { attempt } from "../ui/toast";
import { Mark } from "../ui/topbar";
import { type Command, menuItem, perform, RUNNING, SESSION } from "./commands";

const USAGE_MS = 5000;

function Title({ desk }: { desk: Desk }) {
  const title = useComputed(() => (desk.session.value ? titleOf(desk.session.value) : "")).value;
  function rename(event: Event): void {
    const typed = (event.target as HTMLInputElement).value.trim();
    void attempt(() => retitle(desk.id, typed));
  }
  function onKey(event: KeyboardEvent): void {
    const input = event.target as HTMLInputElement;
    if (event.key === "Escape") input.value = title;
    if (event.key === "Escape" || event.key === "Enter") input.blur();
  }
  return (
    <>
      <h1 class="visually-hidden">{title}</h1>
      <input
        key={title}
        class="title"
        aria-label="Title"
        defaultValue={title}
        spellcheck={false}
        onChange={rename}
        onKeyDown={onKey}
      />
    </>
  );
}

function Saving({ desk: { saver } }: { desk: Desk }) {
  if (saver.isReadOnly.value) return <span class="saving muted">Read only</span>;
  const problem = saver.problem.value;
  const trouble = problem !== null && (isTransient(problem) ? "Kept in this browser" : "Not saved");
  return <span class="saving muted">{saver.isSaved.value ? "Saved" : trouble || "Saving"}</span>;
}

function Vitals({ desk }: { desk: Desk }) {
  usePolling(USAGE_MS, () => desk.refreshSession());
  const session = desk.session.value;
  const state =
    desk.ending.value !== null ? "ended" : desk.isOffline.value ? "offline" : desk.state.value;
  const isLive = state === "idle" || state === "busy";
  return (
    <>
      {isLive && session?.usage && (
        <span class="memory muted roomy" title="Memory in use, and the session's limit">
          {formatBytes(session.usage.memory_mb * MIB)} /{" "}
          {formatBytes(session.limits.memory_mb * MIB)}
        </span>
      )}
      <span role="status">
        <StateBadge state={state} />
      </span>
    </>
  );
}

function Action({
  desk,
  command,
  narrow,
}: {
  desk: Desk;
  command: Command & { icon: LucideIcon };
  narrow?: boolean;
}) {
  return (
    <span class={narrow ? "action" : "action roomy"}>
      <Button
        kind="quiet"
        icon={command.icon}
        title={command.label}
        disabled={desk.ending.value !== null}
        onClick={() => perform(desk, command)}
      >
        <span>{command.label}</span>
      </Button>
    </span>
  );
}

export function Header({ desk, sidebar }: { desk: Desk; sidebar: Signal<boolean> }) {
  const items = (...commands: Command[]) => commands.map((command) => menuItem(desk, command));
  const isDark = theme.value === "dark";
  const themeItem = {
    label: isDark ? "Light theme" : "Dark theme",
    icon: isDark ? Sun : Moon,
    run: toggleTheme,
  };
  return (
    <header class="topbar">
      <a class="home" href={LIST_ADDRESS} aria-label="Sessions">
        <Mark />
        <span class="roomy">Sessions</span>
      </a>
      <span class="slash roomy" aria-hidden="true">
        /
      </span>
      <Title desk={desk} />
      <Saving desk={desk} />
      <span class="spacer" />
      <Vitals desk={desk} />
      <span class="rule roomy" />
      <Action desk={desk} command={RUNNING.all} narrow />
      <Action desk={desk} command={RUNNING.interrupt} narrow />
      <Action desk={desk} command={RUNNING.restart} />
      <Action desk={desk} command={SESSION.fork} />
      <span class="rule roomy" />
      <IconButton
        icon={PanelLeft}
        label="Files and variables"
        aria-pressed={sidebar.value}
        onClick={() => (sidebar.value = !sidebar.value)}
      />
      <Menu
        label="More"
        groups={() => [
          items(RUNNING.restart, RUNNING.afresh, SESSION.clear, SESSION.limits, SESSION.hosts),
          items(SESSION.open, SESSION.download),
          [themeItem, ...items(SESSION.keys)],
          items(SESSION.fork, SESSION.pause, SESSION.remove),
        ]}
      />
    </header>
  );
}
