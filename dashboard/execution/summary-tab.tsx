import type { VNode } from "preact";
import { Timeline } from "../charts/timeline.tsx";
import { FlowView } from "../flow/flow-view.tsx";
import { Card } from "../ui/card.tsx";
import { Performance } from "./performance.tsx";
import { StepsTable } from "./steps-table.tsx";
import type { TabProps } from "./tab.ts";
import { Totals } from "./totals.tsx";
import { Verdict } from "./verdict.tsx";

export function SummaryTab({ execution }: TabProps): VNode {
  const { flow, steps } = execution;
  return (
    <>
      <Verdict execution={execution} />
      <Totals execution={execution} />
      {flow && (
        <Card title="Flow">
          <FlowView execution={execution} flow={flow} />
        </Card>
      )}
      <Performance execution={execution} />
      {steps.length > 0 && (
        <>
          <Card title="Timeline">
            <Timeline execution={execution} />
          </Card>
          <Card title="Steps" note="Committed work of this attempt">
            <StepsTable steps={steps} />
          </Card>
        </>
      )}
    </>
  );
}
