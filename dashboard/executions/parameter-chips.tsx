import type { VNode } from "preact";
import type { Parameter } from "../api/types.ts";
import "./parameter-chips.css";

/** The parameters that tell one instance from another, on one line. */
export function ParameterChips({ parameters }: { readonly parameters: readonly Parameter[] }): VNode | null {
  // What ties a nested job to its step is a hash, which tells a person nothing.
  const identifying = parameters.filter(({ name, identifying }) => identifying && name !== "parent.step");
  if (identifying.length === 0) return null;
  return (
    <span class="chips">
      {identifying.map(({ name, text }) => (
        <span key={name} class="chip truncate" title={`${name}=${text}`}>
          <span class="faint">{name}</span> {text}
        </span>
      ))}
    </span>
  );
}
