import type { VNode } from "preact";
import { Timeline } from "../charts/timeline.tsx";
import { FlowView } from "../flow/flow-view.tsx";
import { count } from "../format/numbers.ts";
import { Card } from "../ui/card.tsx";
import { ProvisionalCounts } from "./explanation.tsx";
import { Performance } from "./performance.tsx";
import { StepsTable } from "./steps-table.tsx";
import type { TabProps } from "./tab.ts";
import { Totals } from "./totals.tsx";
import { Verdict } from "./verdict.tsx";

/** Laying out a larger flow would hold the page up for seconds. */
const MOST_NODES = 600;

export function SummaryTab({ execution }: TabProps): VNode {
  const { flow, steps } = execution;
  return (
    <>
      <Verdict execution={execution} />
      <ProvisionalCounts execution={execution} />
      <Totals execution={execution} />
      {flow && (
        <Card title="Flow">
          {flow.nodes.length <= MOST_NODES ? (
            <FlowView execution={execution} flow={flow} />
          ) : (
            <p class="card-body faint">With {count(flow.nodes.length)} nodes, this flow is too large to draw.</p>
          )}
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
