import type { Signal } from "@preact/signals";
import type { Desk } from "../desk/desk";
import { FilesPanel } from "../files/panel";
import { VariablesPanel } from "../variables/panel";

export type Panel = "Files" | "Variables";

const PANELS: Panel[] = ["Files", "Variables"];

export function Sidebar({ desk, panel }: { desk: Desk; panel: Signal<Panel> }) {
  function onKey(event: KeyboardEvent): void {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    panel.value = panel.value === "Files" ? "Variables" : "Files";
    document.getElementById(`tab-${panel.value}`)?.focus();
  }
  return (
    <aside class="sidebar" aria-label="Files and variables">
      <div class="tabs" role="tablist" onKeyDown={onKey}>
        {PANELS.map((name) => (
          <button
            key={name}
            id={`tab-${name}`}
            type="button"
            role="tab"
            aria-selected={panel.value === name}
            tabIndex={panel.value === name ? 0 : -1}
            onClick={() => (panel.value = name)}
          >
            {name}
          </button>
        ))}
      </div>
      <div class="tab-panel" role="tabpanel" aria-labelledby={`tab-${panel.value}`}>
        {panel.value === "Files" ? (
          <FilesPanel session={desk.id} revision={desk.revision.value} />
        ) : (
          <VariablesPanel
            session={desk.id}
            state={desk.state.value}
            revision={desk.revision.value}
          />
        )}
      </div>
    </aside>
  );
}
