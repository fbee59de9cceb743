/** localStorage, which a browser may refuse, or find full. */

export function recall(name: string): string | null {
  try {
    return localStorage.getItem(`warmcell.${name}`);
  } catch {
    return null;
  }
}

/** Null forgets it. Returns whether the browser complied. */
export function remember(name: string, value: string | null): boolean {
  try {
    if (value === null) localStorage.removeItem(`warmcell.${name}`);
    else localStorage.setItem(`warmcell.${name}`, value);
    return true;
  } catch {
    return false;
  }
}
