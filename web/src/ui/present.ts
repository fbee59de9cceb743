import { type ComponentChild, render } from "preact";

/** Shows a dialog from code that is not a component. None of its events reach a cell. */
export function present(draw: (close: () => void) => ComponentChild): void {
  const holder = document.body.appendChild(document.createElement("div"));
  const close = () => {
    render(null, holder);
    holder.remove();
  };
  render(draw(close), holder);
}
