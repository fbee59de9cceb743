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

export function rememberedNames(prefix: string): string[] {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(`warmcell.${prefix}`));
    return names.map((name) => name.slice("warmcell.".length));
  } catch {
    return [];
  }
}
