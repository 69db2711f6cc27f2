import type { VNode } from "preact";
import { href } from "../browser/route.ts";

interface LinkProps {
  /** Whether a click anywhere in its row of a table follows it. */
  readonly leadsRow?: boolean;
}

export function ExecutionLink({ id, leadsRow }: LinkProps & { readonly id: number }): VNode {
  return (
    <a class={leadsRow ? "name row-link" : "figure link"} href={href(["executions", id])}>
      #{id}
    </a>
  );
}

export function JobLink({ name, leadsRow }: LinkProps & { readonly name: string }): VNode {
  return (
    <a class={leadsRow ? "name row-link" : "name"} href={href(["jobs", name])} title={name}>
      {name}
    </a>
  );
}

/** A job and one of its executions, as one link to that execution. */
export function RunLink({ job, id }: { readonly job: string; readonly id: number }): VNode {
  return (
    <a class="row-link" href={href(["executions", id])}>
      <span class="name">{job}</span> <span class="faint figure">#{id}</span>
    </a>
  );
}
