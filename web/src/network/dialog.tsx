import { useSignal } from "@preact/signals";
import { X } from "lucide-preact";
import { useRef } from "preact/hooks";
import { messageOf } from "../api/client";
import type { Desk } from "../desk/desk";
import { Button, IconButton } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { useLoaded } from "../ui/loading";
import { Problem } from "../ui/problem";
import { changeHosts, hostsOf, loadTerms, type Terms } from "./hosts";
import "./network.css";

function wordsFor({ ceiling, mayChange }: Terms): string {
  if (ceiling.length === 0)
    return "This server allows none. Only its operator can change that, with allow_network.";
  if (!mayChange) return "Your key may not change them.";
  return `This server lets you choose from: ${ceiling.join(", ")}`;
}

export function HostsDialog({ desk, onClose }: { desk: Desk; onClose: () => void }) {
  const { value: terms, error } = useLoaded(loadTerms, []);
  const problem = useSignal("");
  const field = useRef<HTMLInputElement>(null);
  const hosts = [...new Set(hostsOf(desk))];
  const services = desk.session.value?.network.services ?? [];

  async function change(how: "add" | "remove", host: string): Promise<void> {
    problem.value = "";
    try {
      await changeHosts(desk, how, host);
      if (how === "add" && field.current?.value.trim() === host) field.current.value = "";
      field.current?.focus();
    } catch (failure) {
      problem.value = messageOf(failure).replace(/^`network\.\w+`: /, "");
    }
  }
  function submit(event: Event): void {
    event.preventDefault();
    void change("add", field.current?.value.trim() ?? "");
  }
  return (
    <Dialog title="Allowed hosts" onClose={onClose}>
      <div class="hosts">
        <p>
          {hosts.length > 0
            ? "Any code in this session can send data to these."
            : "This session may reach no host."}
        </p>
        {hosts.length > 0 && (
          <ul>
            {hosts.map((host) => (
              <li key={host}>
                <code>{host}</code>
                {terms?.mayChange && (
                  <IconButton
                    icon={X}
                    label={`Remove ${host}`}
                    onClick={() => change("remove", host)}
                  />
                )}
              </li>
            ))}
          </ul>
        )}
        {terms?.mayChange && terms.ceiling.length > 0 && (
          <form onSubmit={submit}>
            <input
              ref={field}
              class="field"
              aria-label="Host"
              placeholder="host, host:port or *.domain"
              autocomplete="off"
              spellcheck={false}
              required
            />
            <Button type="submit">Allow</Button>
          </form>
        )}
        {terms && <p class="muted">{wordsFor(terms)}</p>}
        {services.length > 0 && <p>It may also call these services: {services.join(", ")}</p>}
        {(problem.value || error !== undefined) && <Problem error={problem.value || error} />}
      </div>
    </Dialog>
  );
}
