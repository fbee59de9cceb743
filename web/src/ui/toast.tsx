import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import { Button, IconButton } from "./button";
import { sentenceOf } from "./problem";

interface Toast {
  text: string;
  failed?: boolean;
  action?: { label: string; run: () => void } | undefined;
}

const SHOWN_MS = 8000;
const toasts = signal<Toast[]>([]);

function dismiss(toast: Toast): void {
  toasts.value = toasts.value.filter((other) => other !== toast);
}

function show(toast: Toast): void {
  toasts.value = [...toasts.value.filter(({ text }) => text !== toast.text).slice(-2), toast];
  setTimeout(() => dismiss(toast), toast.failed ? 3 * SHOWN_MS : SHOWN_MS);
}

export const tell = (text: string, action?: Toast["action"]): void => show({ text, action });

export const complain = (error: unknown): void => show({ text: sentenceOf(error), failed: true });

/** Does what a person asked for, and tells them if it fails. */
export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    complain(error);
  }
}

export function Toasts() {
  return (
    <div class="toasts" role="status">
      {toasts.value.map((toast) => (
        <div key={toast} class={toast.failed ? "notice danger" : "notice"}>
          <p>{toast.text}</p>
          {toast.action && (
            <Button
              onClick={() => {
                dismiss(toast);
                toast.action?.run();
              }}
            >
              {toast.action.label}
            </Button>
          )}
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(toast)} />
        </div>
      ))}
    </div>
  );
}
