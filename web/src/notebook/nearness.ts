/** Which cells are on the screen or close to it, and so worth drawing in full. */
import { batch, type Signal } from "@preact/signals";
import type { Notebook } from "../document/notebook";

const FEW_CELLS = 80;

export class Nearness {
  private readonly watched = new Map<Element, Signal<boolean>>();
  private observer: IntersectionObserver | undefined;

  constructor(private readonly notebook: Notebook) {}

  /** In a short notebook every output is drawn at once, so the browser's search finds it. */
  isCrowded(): boolean {
    return this.notebook.cells.peek().length > FEW_CELLS;
  }

  /** Returns what stops watching. */
  watch(element: Element, isNear: Signal<boolean>): () => void {
    this.observer ??= new IntersectionObserver((entries) => this.note(entries), {
      root: element.closest("main"),
      rootMargin: "50% 0px",
    });
    this.watched.set(element, isNear);
    this.observer.observe(element);
    return () => {
      this.watched.delete(element);
      this.observer?.unobserve(element);
    };
  }

  private note(entries: IntersectionObserverEntry[]): void {
    batch(() => {
      for (const { target, isIntersecting } of entries) {
        const isNear = this.watched.get(target);
        if (isNear) isNear.value = isIntersecting;
      }
    });
  }
}
