/**
 * While the person is at the end, the page keeps up with guests, as a terminal would.
 *
 * A scroll event does not say who scrolled. Layout also moves a page upwards, when it gets shorter,
 * and by the time of that event more may have arrived, so that it looks as if the person had left.
 * So layout is kept from moving a page that is being followed: scroll anchoring is off, and a strut
 * holds the page at its height until we have seen the change.
 */
import { signal } from "@preact/signals";
import { createRef } from "preact";

const END_PX = 120;

export class Following {
  readonly scroller = createRef<HTMLElement>();
  readonly sheet = createRef<HTMLDivElement>();
  readonly strut = createRef<HTMLDivElement>();
  readonly hasUnseen = signal(false);
  private isAtEnd = true;
  private lastTop = 0;

  constructor(private readonly endsWithGuest: () => boolean) {}

  /** Returns what stops it. */
  start(): () => void {
    const growth = new ResizeObserver(() => this.onResize());
    growth.observe(this.sheet.current as HTMLElement);
    return () => growth.disconnect();
  }

  onGuest(): void {
    if (!this.isAtEnd) this.hasUnseen.value = true;
  }

  onScroll(): void {
    if (this.isNearEnd()) this.setAtEnd(true);
    else if (this.box.scrollTop < this.lastTop) this.setAtEnd(false);
    this.lastTop = this.box.scrollTop;
  }

  toEnd(): void {
    this.setAtEnd(true);
    this.box.scrollTo({ top: this.box.scrollHeight });
  }

  private get box(): HTMLElement {
    return this.scroller.current as HTMLElement;
  }

  private isNearEnd(): boolean {
    const { scrollHeight, scrollTop, clientHeight } = this.box;
    return scrollHeight - scrollTop - clientHeight < END_PX;
  }

  private setAtEnd(isAtEnd: boolean): void {
    this.isAtEnd = isAtEnd;
    this.box.style.overflowAnchor = isAtEnd && this.endsWithGuest() ? "none" : "";
    if (isAtEnd) this.hasUnseen.value = false;
  }

  private onResize(): void {
    const { offsetHeight } = this.sheet.current as HTMLElement;
    (this.strut.current as HTMLElement).style.height = `${offsetHeight}px`;
    if (!this.endsWithGuest()) this.setAtEnd(this.isNearEnd());
    else if (this.isAtEnd) this.toEnd();
    this.lastTop = this.box.scrollTop;
  }
}
