import type { VNode } from "preact";
import type { ExecutionSummary } from "../api/types.ts";
import { StepProgress } from "../executions/step-progress.tsx";
import { duration } from "../format/times.ts";
import { Card } from "../ui/card.tsx";
import { Entry } from "./entry.tsx";

export function Running({ executions }: { readonly executions: readonly ExecutionSummary[] }): VNode {
  return (
    <Card
      title="Running"
      note={
        <span class="tally" data-tone="busy">
          {executions.length}
        </span>
      }
    >
      <ul class="divided">
        {executions.map((execution) => (
          <Entry
            key={execution.id}
            execution={execution}
            when={`for ${duration(Math.ceil(execution.duration / 1000) * 1000)}`}
          >
            {execution.progress.map((progress) => (
              <StepProgress key={progress.step} progress={progress} />
            ))}
            {execution.progress.length === 0 && (
              <p class="faint">No step is under way. It may be waiting for a lock.</p>
            )}
          </Entry>
        ))}
      </ul>
    </Card>
  );
}
