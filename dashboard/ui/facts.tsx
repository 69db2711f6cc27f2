import type { ComponentChildren, VNode } from "preact";
import type { Tone } from "./status.tsx";
import "./facts.css";

/** Names and their values, one pair to a line. */
export function Facts({ of }: { readonly of: readonly (readonly [string, ComponentChildren])[] }): VNode {
  return (
    <dl class="facts">
      {of.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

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
