/** What a link in sanitized content does. The browser is told of none until the reader agrees. */
import { showFile } from "../files/show";
import { pathOf } from "../files/workspace";
import { Button } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { present } from "../ui/present";
import { tell } from "../ui/toast";

const SCHEMES = ["https:", "http:", "mailto:"];

export function followLinks(content: HTMLElement, session: string | undefined): void {
  const follow = (event: Event) => {
    const address = (event.target as Element).closest("a[data-link]")?.getAttribute("data-link");
    if (typeof address !== "string") return;
    event.preventDefault();
    event.stopPropagation();
    const path = pathOf(address);
    if (address.startsWith("#")) scrollTo(address.slice(1));
    else if (session && path) showFile(session, path);
    else offer(address);
  };
  content.addEventListener("click", follow);
  content.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey) follow(event);
  });
}

/** The page's own fragment says which session is open, so it is never set from here. */
function scrollTo(fragment: string) {
  const plain = (text: string) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  const wanted = plain(new URLSearchParams(`=${fragment}`).get("") ?? "");
  const places = document.querySelectorAll(".markdown :is(h1, h2, h3, h4, h5, h6, [id], [name])");
  const isWanted = (place: Element) =>
    plain(place.id || place.getAttribute("name") || "") === `usercontent${wanted}` ||
    plain(place.textContent) === wanted;
  [...places].find(isWanted)?.scrollIntoView();
}

function offer(address: string) {
  const url = parse(address);
  if (!url || !SCHEMES.includes(url.protocol) || url.origin === location.origin) {
    tell("That link leads neither to another site nor to a file of this session.");
    return;
  }
  present((close) => (
    <Dialog title={url.host ? `Open ${url.host}?` : "Write an email?"} onClose={close}>
      <p class="link-address">{url.href}</p>
      <div class="dialog-buttons">
        <Button onClick={close}>Cancel</Button>
        <Button
          kind="primary"
          onClick={() => {
            close();
            open(url, "_blank", "noopener,noreferrer");
          }}
        >
          Open link
        </Button>
      </div>
    </Dialog>
  ));
}

function parse(address: string): URL | undefined {
  try {
    return new URL(address, location.href);
  } catch {
    return undefined;
  }
}
