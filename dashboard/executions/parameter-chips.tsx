import type { VNode } from "preact";
import type { Parameter } from "../api/types.ts";
import "./parameter-chips.css";

/** The parameters that tell one instance from another, on one line. */
export function ParameterChips({ parameters }: { readonly parameters: readonly Parameter[] }): VNode | null {
  const identifying = parameters.filter((parameter) => parameter.identifying);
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
