import { Play, RefreshCw } from "lucide-preact";
import { useState } from "preact/hooks";
import { Button, IconButton } from "../ui/button";
import { lazy } from "../ui/lazy";
import { useCalmed, useLoaded } from "../ui/loading";
import "../ui/panel.css";
import { Problem } from "../ui/problem";
import { complain } from "../ui/toast";
import type { Listing, Variable } from "./inspect";
import { checkAwake, isBusy, isPaused, listVariables, shapeOf } from "./inspect";
import "./variables.css";

const Viewer = lazy(() => import("./viewer"));

interface Props {
  session: string;
  state: string;
  /** Grows whenever the variables may have changed. */
  revision: number;
}

export function VariablesPanel({ session, state, revision }: Props) {
  const [refreshes, setRefreshes] = useState(0);
  const [filter, setFilter] = useState("");
  const [viewed, setViewed] = useState<Variable>();
  const refresh = () => setRefreshes((count) => count + 1);

  // A busy session is asked too: it may be running only a command, which is in nobody's way.
  const { value: listing, error } = useLoaded(
    (signal) => checkAwake(session, signal).then(() => listVariables(session, signal)),
    [session, state === "paused", useCalmed(revision), refreshes],
  );

  return (
    <section class="panel" aria-label="Variables">
      <div class="panel-tools">
        <input
          class="field"
          type="search"
          placeholder="Filter"
          aria-label="Filter variables"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <IconButton icon={RefreshCw} label="Refresh" onClick={refresh} />
      </div>
      <div class="panel-body">
        {error !== undefined && (
          <Obstacle error={error} onResume={() => listVariables(session).then(refresh, complain)} />
        )}
        {listing && !isPaused(error) && <List {...listing} filter={filter} onView={setViewed} />}
      </div>
      {viewed && (
        <Viewer session={session} variable={viewed} onClose={() => setViewed(undefined)} />
      )}
    </section>
  );
}

function Obstacle({ error, onResume }: { error: unknown; onResume: () => void }) {
  if (isPaused(error))
    return (
      <div class="empty">
        <p>The session is paused, and its variables are on disk.</p>
        <Button icon={Play} onClick={onResume}>
          Resume to look
        </Button>
      </div>
    );
  if (!isBusy(error)) return <Problem error={error} />;
  return (
    <div class="notice" role="status">
      <p>A cell is running. Variables are read when it ends.</p>
    </div>
  );
}

interface ListProps extends Listing {
  filter: string;
  onView: (variable: Variable) => void;
}

/** These are listed after the data, because imports make many of them. */
const isDefinition = ({ preview }: Variable) =>
  /^<(?:class|function|built-in) /.test(preview ?? "");

function List({ variables, next, filter, onView }: ListProps) {
  if (variables.length === 0)
    return <p class="empty">No variables yet. Those that cells make appear here.</p>;
  const wanted = filter.trim().toLowerCase();
  const found = variables.filter(({ name, type }) =>
    `${name} ${type}`.toLowerCase().includes(wanted),
  );
  return (
    <>
      {found.length === 0 && <p class="empty">No variable's name or type has that in it.</p>}
      <ul class="variables">
        {found
          .sort((a, b) => +isDefinition(a) - +isDefinition(b))
          .map((variable) => (
            <li key={variable.name}>
              <button type="button" onClick={() => onView(variable)}>
                <span class="variable-name">{variable.name}</span>
                <span class="variable-type" title={variable.type}>
                  {variable.type.split(".").at(-1)} <span class="muted">{shapeOf(variable)}</span>
                </span>
                <span class="variable-preview">{variable.preview ?? "No preview"}</span>
              </button>
            </li>
          ))}
      </ul>
      {next !== null && (
        <p class="empty">Only the first {variables.length.toLocaleString("en")} are listed.</p>
      )}
    </>
  );
}
