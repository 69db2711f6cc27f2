import type { ComponentChildren, VNode } from "preact";
import { Icon, type IconName } from "./icon.tsx";
import "./button.css";

interface Look {
  readonly kind?: "plain" | "primary" | "danger" | "quiet";
  readonly icon?: IconName;
  /** What a screen reader says, where the text is missing or says too little. */
  readonly label?: string;
  readonly children?: ComponentChildren;
}

interface ButtonProps extends Look {
  readonly onClick?: () => void;
  readonly submits?: boolean;
  readonly busy?: boolean;
  readonly disabled?: boolean;
}

export function Button({ kind, icon, label, children, onClick, submits, busy, disabled }: ButtonProps): VNode {
  // A button that is really disabled would drop the focus.
  const isInert = busy || disabled;
  const shown = busy ? "spinner" : icon;
  return (
    <button
      type={submits ? "submit" : "button"}
      class={classOf(kind, children)}
      aria-label={label}
      title={children ? undefined : label}
      aria-disabled={isInert}
      onClick={(event) => (isInert ? event.preventDefault() : onClick?.())}
    >
      {shown && <Icon name={shown} />}
      {children}
    </button>
  );
}

export function LinkButton({ kind, icon, label, children, href }: Look & { readonly href: string }): VNode {
  return (
    <a class={classOf(kind, children)} href={href} aria-label={label}>
      {icon && <Icon name={icon} />}
      {children}
    </a>
  );
}

function classOf(kind: Look["kind"], children: ComponentChildren): string {
  return `button button-${kind ?? "plain"}${children ? "" : " button-square"}`;
}
