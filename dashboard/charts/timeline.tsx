import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { ExecutionDetail, Run } from "../api/types.ts";
import { useWidth } from "../browser/use-width.ts";
import { usePartitions } from "../execution/use-partitions.ts";
import { count, sum } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { STATUS_LOOKS, StatusIcon } from "../ui/status.tsx";
import { assignLanes } from "./lanes.ts";
import { ticksUpTo } from "./ticks.ts";
import "./timeline.css";

/** Where in time the left edge is, and how many pixels a millisecond takes. */
interface Scale {
  readonly origin: number;
  readonly pixels: number;
  readonly width: number;
}

type NamedRun = Run & { readonly name: string };

/** When each step ran, with a row for each name, and beneath a partitioned step its partitions. */
export function Timeline({ execution }: { readonly execution: ExecutionDetail }): VNode {
  const axis = useRef<HTMLDivElement>(null);
  const width = useWidth(axis);
  const origin = Date.parse(execution.startTime);
  const length = Math.max(
    1,
    execution.duration,
    ...execution.steps.map((step) => Date.parse(step.startTime) + step.duration - origin),
  );
  const scale = { origin, pixels: width / length, width };
  const ticks = ticksUpTo(length, Math.max(2, width / 90));
  return (
    <div class="timeline">
      <div ref={axis} class="timeline-axis" aria-hidden="true">
        {[0, ...ticks].map((tick) => (
          <span style={{ left: `${Math.round(tick * scale.pixels)}px` }}>{tick === 0 ? "0" : duration(tick)}</span>
        ))}
      </div>
      {[...Map.groupBy(execution.steps, ({ name }) => name)].map(([name, visits]) => {
        const last = visits.at(-1);
        return (
          <div key={name}>
            <div class="timeline-row">
              <span class="timeline-name">
                {last && <StatusIcon status={last.state} />}
                <span class="truncate" title={name}>
                  {name}
                </span>
              </span>
              <Bars runs={visits} scale={scale} />
              <span class="figure faint">{duration(sum(visits.map((visit) => visit.duration)))}</span>
            </div>
            {last?.partitions && (
              <PartitionRow
                execution={execution}
                step={name}
                total={sum(Object.values(last.partitions))}
                scale={scale}
              />
            )}
          </div>
        );
      })}
    </div>
  );
}

interface PartitionRowProps {
  readonly execution: ExecutionDetail;
  readonly step: string;
  readonly total: number;
  readonly scale: Scale;
}

function PartitionRow({ execution, step, total, scale }: PartitionRowProps): VNode {
  const { data } = usePartitions(execution, { step, limit: 1000 });
  const runs = data?.items.flatMap(({ name, run }) => (run ? [{ ...run, name }] : [])) ?? [];
  return (
    <div class="timeline-row timeline-partitions">
      <span class="timeline-name faint">
        {data?.next ? `first ${count(data.items.length)} of ` : runs.length < total ? `${count(runs.length)} of ` : ""}
        {count(total)} partitions
      </span>
      <Bars runs={runs} scale={scale} />
    </div>
  );
}

/** However many run at once, their lanes together are no taller than this. */
const TALLEST = 200;

function Bars({ runs, scale }: { readonly runs: readonly NamedRun[]; readonly scale: Scale }): VNode {
  const { lanes, placed } = assignLanes(
    runs.map((run) => {
      const start = Date.parse(run.startTime) - scale.origin;
      return { run, start, end: start + run.duration };
    }),
  );
  const pitch = Math.min(lanes > 1 ? 12 : 16, TALLEST / lanes);
  const thickness = pitch > 4 ? pitch - 2 : pitch;
  return (
    <svg class="timeline-bars" width={scale.width} height={Math.max(1, lanes) * pitch} aria-hidden="true">
      {/* What did not complete is drawn last and never too small to see, so that one in a thousand stands out. */}
      {placed
        .toSorted((a, b) => Number(a.run.state !== "COMPLETED") - Number(b.run.state !== "COMPLETED"))
        .map(({ run, start, lane }) => {
          const { tone, label } = STATUS_LOOKS[run.state];
          const least = run.state === "COMPLETED" && runs.length > 1 ? 1 : 3;
          const width = Math.max(least, run.duration * scale.pixels - 1);
          return (
            <rect
              key={run.id}
              data-tone={tone}
              x={Math.min(start * scale.pixels, scale.width - width)}
              y={lane * pitch + (pitch - thickness) / 2}
              width={width}
              height={Math.max(least, thickness)}
              rx={runs.length > 100 ? 0 : 2.5}
            >
              <title>{`${run.name} · ${label} · ${duration(run.duration)}`}</title>
            </rect>
          );
        })}
    </svg>
  );
}
