/** The hosts that a cell was refused, and what can be done about each. */
import { useSignal } from "@preact/signals";
import { Check, Globe } from "lucide-preact";
import type { Desk } from "../desk/desk";
import { Button } from "../ui/button";
import { useLoaded } from "../ui/loading";
import { attempt } from "../ui/toast";
import { changeHosts, hostsOf, loadTerms, type Terms } from "./hosts";
import { isCovered, isOneHost } from "./rules";
import "./network.css";

const FIRST_SHOWN = 4;

function Refusal({ desk, host, terms }: { desk: Desk; host: string; terms: Terms }) {
  const name = <code>{host}</code>;
  const isPossible = isCovered(host, terms.ceiling);
  if (isPossible && isCovered(host, hostsOf(desk)))
    return (
      <div class="notice refusal muted" role="status">
        <Check size={15} aria-hidden="true" />
        <p>{name} is allowed now, so the code can try again.</p>
      </div>
    );
  const advice = !isPossible
    ? "Only this server's operator can allow it (allow_network)."
    : terms.mayChange
      ? "If you allow it, code here can send it data."
      : "Your key may not allow hosts, so ask whoever gave it to you.";
  return (
    <div class="notice refusal warning" role="status">
      <Globe size={15} aria-hidden="true" />
      <p>
        A connection to {name} was refused. {advice}
      </p>
      {isPossible && terms.mayChange && (
        <Button
          aria-label={`Allow ${host}`}
          disabled={desk.ending.value !== null}
          onClick={() => attempt(() => changeHosts(desk, "add", host))}
        >
          Allow
        </Button>
      )}
    </div>
  );
}

function List({ desk, hosts }: { desk: Desk; hosts: string[] }) {
  const showsAll = useSignal(false);
  const terms = useLoaded(loadTerms, [desk.isOffline.value]).value;
  if (terms === undefined) return null;
  const shown = showsAll.value ? hosts : hosts.slice(0, FIRST_SHOWN);
  return (
    <div class="refusals">
      {shown.map((host) => (
        <Refusal key={host} desk={desk} host={host} terms={terms} />
      ))}
      {shown.length < hosts.length && (
        <Button kind="quiet" onClick={() => (showsAll.value = true)}>
          Show all {hosts.length} refused hosts
        </Button>
      )}
    </div>
  );
}

export function Refusals({ desk, hosts }: { desk: Desk; hosts: string[] }) {
  const named = hosts.filter(isOneHost);
  return named.length > 0 ? <List desk={desk} hosts={named} /> : null;
}
