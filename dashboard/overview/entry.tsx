import type { ComponentChildren, VNode } from "preact";
import type { ExecutionSummary } from "../api/types.ts";
import { Actions } from "../executions/actions.tsx";
import { RunLink } from "../executions/links.tsx";
import { ParameterChips } from "../executions/parameter-chips.tsx";
import { STATUS_LOOKS, StatusIcon } from "../ui/status.tsx";

interface EntryProps {
  readonly execution: ExecutionSummary;
  /** When it happened, or for how long it has gone on. */
  readonly when: ComponentChildren;
  readonly children: ComponentChildren;
}

/** One execution of the overview, with its buttons. */
export function Entry({ execution, when, children }: EntryProps): VNode {
  const { id, job, state, parameters } = execution;
  const { tone, label } = STATUS_LOOKS[state];
  return (
    <li class="entry" data-tone={tone}>
      <StatusIcon status={state} />
      <div class="row entry-heading">
        <h3>
          <RunLink job={job} id={id} />
        </h3>
        <span class="faint">
          {label.toLowerCase()} {when}
        </span>
        <ParameterChips parameters={parameters} />
      </div>
      <div class="stack entry-body">{children}</div>
      <div class="row entry-actions">
        <Actions execution={execution} />
      </div>
    </li>
  );
}
