import type { ComponentChildren, VNode } from "preact";
import type { Tone } from "./status.tsx";
import "./stats.css";

export interface Stat {
  readonly label: string;
  readonly value: ComponentChildren;
  readonly tone?: Tone | undefined;
}

/** The figures that matter most, side by side. */
export function Stats({ of }: { readonly of: readonly Stat[] }): VNode {
  return (
    <dl class="stats">
      {of.map(({ label, value, tone }) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd class={tone && "toned"} data-tone={tone}>
            {value}
          </dd>
        </div>
      ))}
    </dl>
  );
}
