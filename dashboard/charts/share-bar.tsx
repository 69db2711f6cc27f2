import type { VNode } from "preact";
import "./share-bar.css";

export interface Share {
  /** A tone, or a phase. */
  readonly colour: string;
  readonly label: string;
  readonly amount: number;
  /** The amount in words. */
  readonly text: string;
}

/** One bar that is divided among the parts of a whole, with its legend. */
export function ShareBar({ shares }: { readonly shares: readonly Share[] }): VNode {
  return (
    <div class="shares">
      <div aria-hidden="true">
        {shares.map(
          ({ colour, label, amount }) =>
            amount > 0 && <i key={label} data-tone={colour} style={{ flexGrow: amount }} />,
        )}
      </div>
      <ul>
        {shares.map(({ colour, label, text }) => (
          <li key={label} data-tone={colour}>
            <span class="faint">{label}</span> <span class="figure">{text}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
