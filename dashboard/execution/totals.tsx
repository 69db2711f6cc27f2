import type { VNode } from "preact";
import type { Counts } from "../api/types.ts";
import { StepProgress } from "../executions/step-progress.tsx";
import { count, sum } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { Card } from "../ui/card.tsx";
import { Stats } from "../ui/stats.tsx";
import { skipsOf } from "./steps-table.tsx";
import type { TabProps } from "./tab.ts";

export function Totals({ execution }: TabProps): VNode {
  const { steps } = execution;
  const total = (pick: (counts: Counts) => number): number => sum(steps.map(({ counts }) => pick(counts)));
  const skips = total(skipsOf);
  return (
    <Card>
      {execution.progress.length > 0 && (
        <div class="card-body stack totals-progress">
          {execution.progress.map((progress) => (
            <StepProgress key={progress.step} progress={progress} />
          ))}
        </div>
      )}
      <Stats
        of={[
          { label: "Duration", value: duration(execution.duration) },
          { label: "Read", value: count(total(({ read }) => read)) },
          { label: "Written", value: count(total(({ written }) => written)) },
          { label: "Filtered", value: count(total(({ filtered }) => filtered)) },
          { label: "Rejected", value: count(skips), tone: skips > 0 ? "warn" : undefined },
          { label: "Commits", value: count(total(({ commits }) => commits)) },
        ]}
      />
    </Card>
  );
}
