import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Phase, Step } from "../api/types.ts";
import { RateChart } from "../charts/rate-chart.tsx";
import { ShareBar } from "../charts/share-bar.tsx";
import { duration } from "../format/times.ts";
import { Card } from "../ui/card.tsx";
import { Select } from "../ui/controls.tsx";
import { PHASE_WORDS } from "./failure.tsx";
import type { TabProps } from "./tab.ts";

const PHASES: readonly Phase[] = ["read", "process", "write"];

/** How fast the steps went, and what they waited for. Steps that were over in a moment have no such figures. */
export function Performance({ execution: { steps } }: TabProps): VNode | null {
  const sampled = steps.filter(({ samples }) => samples.length > 1 && samples.some(({ read }) => read > 0));
  const timed = steps.filter(({ time }) => time !== null);
  if (sampled.length === 0 && timed.length === 0) return null;
  return (
    <div class="pair">
      {sampled.length > 0 && <Throughput steps={sampled} />}
      {timed.length > 0 && (
        <Card title="Time spent" note="Waiting for each phase">
          <div class="card-body stack time-spent" tabIndex={0} role="group" aria-label="Time spent by each step">
            {timed.map((step) => (
              <TimeSpent key={step.id} step={step} />
            ))}
          </div>
        </Card>
      )}
    </div>
  );
}

function Throughput({ steps }: { readonly steps: readonly Step[] }): VNode {
  const [chosen, choose] = useState<string>();
  const step =
    steps.find(({ id }) => String(id) === chosen) ??
    steps.find(({ state }) => state !== "COMPLETED") ??
    steps.reduce((longest, each) => (each.duration > longest.duration ? each : longest));
  const choices = steps.map(({ id, name }) => ({ value: String(id), label: name }));
  return (
    <Card
      title="Throughput"
      note={steps.length > 1 ? "Items read" : `Items read by ${step.name}`}
      tools={
        steps.length > 1 && <Select aria-label="Step" choices={choices} value={String(step.id)} onChange={choose} />
      }
      padded
    >
      <RateChart samples={step.samples} />
    </Card>
  );
}

function TimeSpent({ step: { name, time } }: { readonly step: Step }): VNode {
  const shares = PHASES.map((phase) => {
    const amount = time?.[phase] ?? 0;
    return { colour: phase, label: PHASE_WORDS[phase], amount, text: duration(amount) };
  });
  return (
    <div>
      <h3 class="name">{name}</h3>
      <ShareBar shares={shares} />
    </div>
  );
}
