import type { VNode } from "preact";
import { count } from "../format/numbers.ts";
import type { Tone } from "../ui/status.tsx";
import "./share-bar.css";

export interface Share {
  readonly tone: Tone;
  readonly label: string;
  readonly amount: number;
}

/** One bar that is divided among the parts of a whole, with its legend. */
export function ShareBar({ shares }: { readonly shares: readonly Share[] }): VNode {
  return (
    <div class="shares">
      <div aria-hidden="true">
        {shares.map(({ tone, label, amount }) => (
          <i key={label} data-tone={tone} style={{ flexGrow: amount }} />
        ))}
      </div>
      <ul>
        {shares.map(({ tone, label, amount }) => (
          <li key={label} data-tone={tone}>
            <span class="faint">{label}</span> <span class="figure">{count(amount)}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
