import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { ExecutionLog, LogLine } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { address, filterBy, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { dayAndTime } from "../format/times.ts";
import { Card } from "../ui/card.tsx";
import { Segments, Select } from "../ui/controls.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { isActive } from "../ui/status.tsx";
import { stepChoices, type TabProps } from "./tab.ts";
import "./log.css";

const LEVELS = [
  { value: "", label: "All" },
  { value: "warn", label: "Warnings and errors" },
];

const TONES = { info: "neutral", warn: "warn", error: "bad" } as const;

export function LogTab({ execution: { id, state } }: TabProps): VNode {
  const { query } = useStore(route);
  const [level, step] = [query.get("level") ?? "", query.get("step") ?? ""];
  // A worker's last lines may come after the end.
  const live = useLive<ExecutionLog>(address(["executions", id, "log"]), isActive(state) ? PACE.quick : PACE.steady);
  return (
    <Loaded live={live}>
      {({ items, isCut }) => {
        const steps = stepChoices(["", ...items.map((line) => line.step ?? ""), step]);
        const lines = items.filter(
          (line) => (!level || line.level !== "info") && (!step || line.step === step || line.partitionOf === step),
        );
        const tools = (
          <>
            {steps.length > 2 && (
              <Select aria-label="Step" choices={steps} value={step} onChange={(value) => filterBy({ step: value })} />
            )}
            <Segments
              aria-label="Level"
              choices={LEVELS}
              value={level}
              onChange={(value) => filterBy({ level: value })}
            />
          </>
        );
        return (
          <Card title="Log" note={isCut && "Only the last 1,000 lines of each level are kept"} tools={tools}>
            {lines.length > 0 ? <Lines lines={lines} /> : <Empty icon="search" title="No line matches" />}
          </Card>
        );
      }}
    </Loaded>
  );
}

/** It follows the newest line, unless the reader has scrolled up. */
function Lines({ lines }: { readonly lines: readonly LogLine[] }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const shown = frame.current;
  const isAtEnd = !shown || shown.scrollHeight - shown.scrollTop - shown.clientHeight < 8;
  useLayoutEffect(() => {
    if (isAtEnd) frame.current?.scrollTo(0, frame.current.scrollHeight);
  });
  return (
    <div ref={frame} class="log mono" role="log" aria-label="Lines of the log" aria-live="off" tabIndex={0}>
      {lines.map(({ id, time, level, step, message }) => (
        <div key={id} data-tone={TONES[level]}>
          <time class="faint" dateTime={time}>
            {dayAndTime(Date.parse(time))}
          </time>
          <span class="toned">{level}</span>
          <p>
            {step !== null && <strong>{step} </strong>}
            {message}
          </p>
        </div>
      ))}
    </div>
  );
}
