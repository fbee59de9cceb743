/**
 * Makes hostile HTML inert: it runs nothing, fetches nothing, takes no typing, and cannot rise
 * above its box. The page's Content-Security-Policy is a second lock on the first two.
 */
import DOMPurify, { type Config } from "dompurify";

/** Besides DOMPurify's own: what can be typed in, be submitted, or reach the top layer. */
const TAGS = [
  ...["form", "button", "select", "textarea", "datalist", "dialog"],
  ...["style", "template", "slot", "area"],
];
const ATTRIBUTES = [
  ...["popover", "popovertarget", "command", "commandfor", "autofocus", "tabindex", "role"],
  ...["srcset", "poster", "background", "usemap", "autoplay", "download", "slot", "part"],
];

const COMMON = {
  RETURN_DOM_FRAGMENT: true,
  FORCE_BODY: true,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  ALLOW_UNKNOWN_PROTOCOLS: true, // `attachment:`. Every address is dealt with below.
} as const satisfies Config;

export interface Sanitized {
  content: DocumentFragment;
  /** The text of its style elements, which are no longer in the content. */
  css: string;
  /** It had scripts, frames or handlers of events. */
  wasActive: boolean;
}

/** For a shadow root, where its ids, classes and styles cannot meet the page's. */
export function sanitizeIsolated(html: string): Sanitized {
  const content = purify(html, { FORBID_TAGS: TAGS, FORBID_ATTR: ATTRIBUTES });
  const elements = DOMPurify.removed.flatMap((gone) => ("element" in gone ? gone.element : []));
  const styles = elements.filter(({ nodeName }) => /^style$/i.test(nodeName));
  const wasActive =
    elements.some(({ nodeName }) => /^(?:script|iframe)$/i.test(nodeName)) ||
    DOMPurify.removed.some((gone) => "attribute" in gone && gone.attribute?.name.startsWith("on"));
  const css = withoutAddresses(styles.map((style) => style.textContent).join("\n"));
  return { content: disarm(content), css, wasActive };
}

/** For the page's own tree. A class survives only as `data-class`, which no control matches. */
export function sanitizeProse(html: string): DocumentFragment {
  const content = purify(html, {
    FORBID_TAGS: [...TAGS, "label"],
    FORBID_ATTR: [...ATTRIBUTES, "for"],
    SANITIZE_NAMED_PROPS: true,
  });
  for (const element of content.querySelectorAll("[class]")) {
    element.setAttribute("data-class", element.getAttribute("class") ?? "");
    element.removeAttribute("class");
  }
  return disarm(content);
}

function purify(html: string, config: Config): DocumentFragment {
  return DOMPurify.sanitize(html, { ...config, ...COMMON }) ?? new DocumentFragment();
}

function disarm(content: DocumentFragment): DocumentFragment {
  for (const element of content.querySelectorAll("*")) {
    // Libraries fold their sections with these two.
    if (element.matches("input:not([type=checkbox], [type=radio])")) element.remove();
    for (const attribute of [...element.attributes]) disarmAttribute(element, attribute);
  }
  return content;
}

/** Addresses move to `data-link` and `data-image`, where only our own code acts on them. */
function disarmAttribute(element: Element, attribute: Attr) {
  const { name, value } = attribute;
  if (!["src", "href", "xlink:href"].includes(name)) {
    const isText = name === "alt" || name === "title" || name.startsWith("data-");
    if (!isText && value.includes("(")) attribute.value = withoutAddresses(value);
    return;
  }
  if (element.localName === "a") {
    element.removeAttributeNode(attribute);
    const link = { "data-link": value, title: value, role: "link", tabindex: "0" };
    for (const [key, text] of Object.entries(link)) element.setAttribute(key, text);
    return;
  }
  const isOwn = element instanceof SVGElement && value.startsWith("#");
  if (isOwn || (value.startsWith("data:") && !(element instanceof MathMLElement))) return;
  element.removeAttributeNode(attribute);
  if (element.localName === "img") element.setAttribute("data-image", value);
}

/** Spoils each function that names an address, and each escaped letter, which could spell one. */
function withoutAddresses(css: string): string {
  return css
    .replace(/\\(?:([\da-f]{1,6})|[\s\S])/gi, (whole, code?: string) => {
      const letter = code ? String.fromCharCode(Math.min(Number.parseInt(code, 16), 128)) : whole;
      return /[a-z-]/i.test(letter) ? "_" : whole;
    })
    .replace(/url\((?!["']?(?:#|data:))|(?:src|image|image-set)\(/gi, "_(");
}
