import katex, { type KatexOptions } from "katex";
import "katex/dist/katex.css";
import { texOf } from "./formulas";

const OPTIONS: KatexOptions = {
  trust: false, // No \href, \includegraphics or \htmlClass.
  maxSize: 50,
  strict: "ignore",
};

/** Each element holds TeX. One that cannot be typeset keeps it, with the reason as its title. */
export function typeset(formulas: Iterable<HTMLElement>): void {
  // Definitions last from one formula to the next, as they do in Jupyter.
  const macros = { "\\label": "\\@firstoftwo{}{#1}", "\\mbox": "\\text" };
  for (const formula of formulas) {
    const source = formula.textContent;
    const displayMode = formula.matches('[data-class~="display"]');
    try {
      const known = texOf(source).replace(/\{eqnarray(\*?)\}/g, "{align$1}");
      katex.render(known, formula, { ...OPTIONS, macros, displayMode, globalGroup: true });
    } catch (error) {
      formula.textContent = source;
      formula.className = "bad-formula";
      formula.title = String(error);
    }
  }
}
