import type { VNode } from "preact";
import type { ExecutionSummary } from "../api/types.ts";
import { AwaitedLocks } from "../execution/explanation.tsx";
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
            {execution.waitsFor.length > 0 && (
              <p>
                <AwaitedLocks execution={execution} />
              </p>
            )}
            {execution.progress.length + execution.waitsFor.length === 0 && <p class="faint">No step is under way.</p>}
          </Entry>
        ))}
      </ul>
    </Card>
  );
}
