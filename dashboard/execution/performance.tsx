import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Phase } from "../api/types.ts";
import { RateChart } from "../charts/rate-chart.tsx";
import { sum } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { Card } from "../ui/card.tsx";
import { Select } from "../ui/controls.tsx";
import { PHASE_WORDS } from "./failure.tsx";
import type { TabProps } from "./tab.ts";
import "./performance.css";

const PHASES: readonly Phase[] = ["read", "process", "write"];

/** How fast a step went, and what it waited for. Steps that were over in a moment have no such figures. */
export function Performance({ execution }: TabProps): VNode | null {
  const [chosen, choose] = useState<string>();
  const steps = execution.steps.filter(({ samples }) => samples.some(({ read }) => read > 0));
  const step =
    steps.find(({ id }) => String(id) === chosen) ??
    steps.find(({ state }) => state !== "COMPLETED") ??
    steps.toSorted((a, b) => b.duration - a.duration)[0];
  if (!step) return null;

  const choices = [...Map.groupBy(steps, ({ name }) => name)].flatMap(([name, visits]) =>
    visits.map(({ id }, index) => ({
      value: String(id),
      label: visits.length > 1 ? `${name}, round ${index + 1}` : name,
    })),
  );
  return (
    <Card
      title="Throughput"
      note={`Items read by ${step.name}`}
      tools={
        steps.length > 1 && <Select aria-label="Step" choices={choices} value={String(step.id)} onChange={choose} />
      }
    >
      <div class="performance">
        <RateChart samples={step.samples} />
        {step.time && <TimeSpent time={step.time} />}
      </div>
    </Card>
  );
}

function TimeSpent({ time }: { readonly time: Readonly<Record<Phase, number>> }): VNode | null {
  const total = sum(Object.values(time));
  if (total === 0) return null;
  return (
    <div class="time-spent">
      <h3>Time spent</h3>
      {PHASES.map((phase) => {
        const share = (100 * time[phase]) / total;
        return (
          <div>
            <span>{PHASE_WORDS[phase]}</span>
            <span class="figure name">{duration(time[phase])}</span>
            <span class="figure faint">{Math.round(share)}%</span>
            <div class="progress" data-tone="busy">
              <i style={{ width: `${share}%` }} />
            </div>
          </div>
        );
      })}
    </div>
  );
}
