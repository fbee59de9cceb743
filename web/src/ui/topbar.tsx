import { LogOut, Moon, Sun } from "lucide-preact";
import { setKey } from "../api/key";
import { IconButton } from "./button";
import { theme, toggleTheme } from "./theme";

export function Mark() {
  return (
    <svg class="mark" viewBox="0 0 20 20" aria-hidden="true">
      <rect width="20" height="20" rx="5.5" />
      <path d="M5.5 6.5 9 10l-3.5 3.5M11 13.5h3.5" />
    </svg>
  );
}

export function Logo() {
  return (
    <span class="logo">
      <Mark />
      warmcell
    </span>
  );
}

export function ThemeButton() {
  const isDark = theme.value === "dark";
  return (
    <IconButton
      icon={isDark ? Sun : Moon}
      label={isDark ? "Light theme" : "Dark theme"}
      onClick={toggleTheme}
    />
  );
}

export const SignOutButton = () => (
  <IconButton icon={LogOut} label="Sign out" onClick={() => setKey(null)} />
);
