/** Gives the images of sanitized content their bytes, from an attachment or the workspace. */
import { messageOf } from "../api/client";
import { fieldsOf } from "../base/json";
import { pathOf, readImage } from "../files/workspace";
import { imageIn } from "./image";

const ATTACHMENT = "attachment:";
const MOST_PICTURES = 100;

export function loadPictures(content: Element, session?: string, attachments?: unknown): void {
  const locate = async (address: string, place: number): Promise<string> => {
    if (place >= MOST_PICTURES) throw new Error(`Only ${MOST_PICTURES} images are shown.`);
    if (address.startsWith(ATTACHMENT)) return attached(address, attachments);
    const path = pathOf(address);
    if (session && path) return readImage(session, path);
    throw new Error("Images are not fetched from other hosts.");
  };
  for (const [place, image] of content.querySelectorAll("img").entries()) {
    const address = image.dataset.image;
    if (!image.hasAttribute("alt")) image.alt = "";
    if (address === undefined) continue;
    locate(address, place).then(
      (source) => image.setAttribute("src", source),
      (error) => image.replaceWith(standIn(image.alt || address, messageOf(error))),
    );
  }
}

function attached(address: string, attachments: unknown): string {
  const name = address.slice(ATTACHMENT.length);
  const all = fieldsOf(attachments);
  const source = imageIn(fieldsOf(all[name] ?? all[decodeURIComponent(name)]));
  if (!source) throw new Error("The cell has no such attachment.");
  return source;
}

function standIn(name: string, reason: string): HTMLElement {
  const element = document.createElement("span");
  element.className = "missing-picture";
  element.textContent = `Image not shown: ${name.slice(0, 80)}`;
  element.title = reason;
  return element;
}
