import type { VNode } from "preact";
import type { Tone } from "./status.tsx";
import "./progress.css";

interface ProgressProps {
  readonly label: string;
  /** From 0 to 1, or null where the amount of work is not known. */
  readonly fraction: number | null;
  readonly tone?: Tone;
}

export function Progress({ label, fraction, tone = "busy" }: ProgressProps): VNode {
  return (
    <div
      class="progress"
      data-tone={tone}
      role="progressbar"
      aria-label={label}
      aria-valuenow={fraction === null ? undefined : Math.floor(fraction * 100)}
    >
      <i style={fraction === null ? undefined : { width: `${fraction * 100}%` }} />
    </div>
  );
}
