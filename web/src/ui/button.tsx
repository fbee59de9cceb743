import type { LucideIcon } from "lucide-preact";
import type { ComponentProps } from "preact";

type Plain = Omit<ComponentProps<"button">, "icon" | "label" | "class">;

interface ButtonProps extends Plain {
  kind?: "primary" | "danger" | "quiet";
  icon?: LucideIcon;
}

export function Button({ kind, icon: Icon, children, ...rest }: ButtonProps) {
  return (
    <button type="button" class={`button ${kind ?? ""}`} {...rest}>
      {Icon && <Icon size={15} aria-hidden="true" />}
      {children}
    </button>
  );
}

interface IconButtonProps extends Plain {
  icon: LucideIcon;
  label: string;
}

export function IconButton({ icon: Icon, label, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="button quiet icon" aria-label={label} title={label} {...rest}>
      <Icon size={16} aria-hidden="true" />
    </button>
  );
}
