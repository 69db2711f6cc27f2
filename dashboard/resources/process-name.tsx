import type { VNode } from "preact";
import type { Process } from "../api/types.ts";

export function ProcessName({ process: { host, pid } }: { readonly process: Process }): VNode {
  return (
    <span>
      {host} <span class="faint figure">· pid {pid}</span>
    </span>
  );
}
