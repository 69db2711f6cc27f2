import type { ComponentChildren, VNode } from "preact";
import { Icon, type IconName } from "./icon.tsx";
import type { Tone } from "./status.tsx";
import "./notice.css";

interface NoticeProps {
  readonly tone: Tone;
  readonly icon?: IconName;
  /** Whether a screen reader says it as soon as it appears. */
  readonly urgent?: boolean;
  readonly action?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Notice({ tone, icon, urgent, action, children }: NoticeProps): VNode {
  return (
    <div class="notice" data-tone={tone} role={urgent ? "alert" : undefined}>
      <Icon name={icon ?? (tone === "bad" || tone === "warn" ? "alert" : "info")} />
      <p>{children}</p>
      {action}
    </div>
  );
}

interface EmptyProps {
  readonly icon: IconName;
  readonly title: string;
  readonly children?: ComponentChildren;
}

/** Stands where there is nothing to show, and says how there comes to be something. */
export function Empty({ icon, title, children }: EmptyProps): VNode {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={icon} />
      </span>
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Loading(): VNode {
  return (
    <div class="loading card" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
      <i />
    </div>
  );
}
