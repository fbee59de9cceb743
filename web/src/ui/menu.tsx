import { Ellipsis, type LucideIcon } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { IconButton } from "./button";

export interface MenuItem {
  label: string;
  icon?: LucideIcon | undefined;
  hint?: string | undefined;
  run: () => void;
}

interface MenuProps {
  label: string;
  /** Groups of items, asked for when the menu opens. */
  groups: () => MenuItem[][];
}

const GAP_PX = 4;

function moveFocus(event: KeyboardEvent, menu: HTMLElement): void {
  const items = [...menu.querySelectorAll("button")];
  const at = items.indexOf(document.activeElement as HTMLButtonElement);
  const places: Record<string, number> = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 };
  const place = places[event.key];
  if (place === undefined) return;
  event.preventDefault();
  items.at(place % items.length)?.focus();
}

/** A modal dialog, for its place above everything, its Escape key and its care of the focus. */
function Popup({
  label,
  groups,
  anchor,
  onClose,
}: MenuProps & { anchor: DOMRect; onClose: () => void }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const popup = element.current;
    if (!popup) return;
    popup.showModal();
    const top = Math.min(anchor.bottom + GAP_PX, innerHeight - popup.offsetHeight - GAP_PX);
    popup.style.top = `${Math.max(top, GAP_PX)}px`;
    popup.style.left = `${Math.max(anchor.right - popup.offsetWidth, GAP_PX)}px`;
  }, [anchor]);

  function close(): void {
    element.current?.close();
    onClose();
  }
  return (
    <dialog
      ref={element}
      class="menu"
      aria-label={label}
      onCancel={onClose}
      onClick={close}
      onKeyDown={(event) => moveFocus(event, event.currentTarget)}
    >
      <div role="menu" aria-label={label}>
        {groups()
          .filter((group) => group.length > 0)
          .map((group, index) => [
            index > 0 && <hr key={index} />,
            ...group.map(({ label, icon: Icon, hint, run }) => (
              <button
                key={label}
                type="button"
                role="menuitem"
                onClick={() => {
                  close();
                  run();
                }}
              >
                {Icon && <Icon size={15} aria-hidden="true" />}
                <span>{label}</span>
                {hint && (
                  <span class="menu-hint" aria-hidden="true">
                    {hint}
                  </span>
                )}
              </button>
            )),
          ])}
      </div>
    </dialog>
  );
}

export function Menu(props: MenuProps) {
  const [anchor, setAnchor] = useState<DOMRect | null>(null);
  return (
    <>
      <IconButton
        icon={Ellipsis}
        label={props.label}
        aria-haspopup="menu"
        aria-expanded={anchor !== null}
        onClick={(event) => setAnchor(event.currentTarget.getBoundingClientRect())}
      />
      {anchor && <Popup {...props} anchor={anchor} onClose={() => setAnchor(null)} />}
    </>
  );
}
