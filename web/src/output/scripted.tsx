import { Play, Square } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Order } from "../frame/messages";
import { Button } from "../ui/button";
import { Frame } from "./frame";

/**
 * An output's own scripts wait for a click, because a browser lets any script reach another host
 * by WebRTC, whatever the policy. The children are what is shown until then.
 */
export function Scripted({ html, children }: { html: string; children?: ComponentChildren }) {
  const [allowed, setAllowed] = useState<string>(); // An update of the output asks again.
  const order = useMemo<Order>(() => ({ kind: "html", html }), [html]);
  const isRunning = allowed === html;
  return (
    <div class={isRunning ? "scripted running" : "scripted"}>
      <div class="scripted-bar">
        <p>
          {isRunning
            ? "This box is the output's own page. Never type a key or a password into it."
            : "This output's scripts are off. They cannot read your key, but could send the output to another host."}
        </p>
        <Button
          icon={isRunning ? Square : Play}
          onClick={() => setAllowed(isRunning ? undefined : html)}
        >
          {isRunning ? "Stop scripts" : "Run scripts"}
        </Button>
      </div>
      {isRunning ? <Frame title="Output with scripts" height={80} order={order} /> : children}
    </div>
  );
}
