import type { ComponentChildren, VNode } from "preact";
import type { PartitionState, State } from "../api/types.ts";
import { Icon, type IconName } from "./icon.tsx";
import "./status.css";

export type Tone = "neutral" | "good" | "bad" | "warn" | "busy";

export type Status = State | PartitionState;

export interface StatusLook {
  readonly label: string;
  readonly tone: Tone;
  readonly icon: IconName;
}

/** Each has a word and a shape, so that colour never tells it alone. */
export const STATUS_LOOKS: Readonly<Record<Status, StatusLook>> = {
  STARTING: { label: "Starting", tone: "busy", icon: "spinner" },
  STARTED: { label: "Running", tone: "busy", icon: "spinner" },
  STOPPING: { label: "Stopping", tone: "warn", icon: "spinner" },
  STOPPED: { label: "Stopped", tone: "warn", icon: "paused" },
  COMPLETED: { label: "Completed", tone: "good", icon: "done" },
  FAILED: { label: "Failed", tone: "bad", icon: "failed" },
  ABANDONED: { label: "Abandoned", tone: "neutral", icon: "barred" },
  UNKNOWN: { label: "Unknown", tone: "warn", icon: "alert" },
  CRASHED: { label: "Crashed", tone: "bad", icon: "alert" },
  SILENT: { label: "Silent", tone: "warn", icon: "alert" },
  WAITING: { label: "Waiting", tone: "neutral", icon: "waiting" },
  PENDING: { label: "Not run", tone: "neutral", icon: "ring" },
};

export function isActive(status: Status): boolean {
  return status === "STARTING" || status === "STARTED" || status === "STOPPING";
}

interface BadgeProps {
  readonly tone?: Tone;
  readonly icon?: IconName;
  readonly children: ComponentChildren;
}

export function Badge({ tone = "neutral", icon, children }: BadgeProps): VNode {
  return (
    <span class="badge" data-tone={tone}>
      {icon && <Icon name={icon} />}
      {children}
    </span>
  );
}

export function StatusBadge({ status }: { readonly status: Status }): VNode {
  return <LookBadge look={STATUS_LOOKS[status]} />;
}

export function LookBadge({ look: { label, tone, icon } }: { readonly look: StatusLook }): VNode {
  return (
    <Badge tone={tone} icon={icon}>
      {label}
    </Badge>
  );
}

export function StatusIcon({ status }: { readonly status: Status }): VNode {
  const { label, tone, icon } = STATUS_LOOKS[status];
  return (
    <span class="status-icon" data-tone={tone} role="img" aria-label={label} title={label}>
      <Icon name={icon} />
    </span>
  );
}
