import type { VNode } from "preact";
import type { Run } from "../api/types.ts";
import { href } from "../browser/route.ts";
import { dayAndTime, duration } from "../format/times.ts";
import { STATUS_LOOKS } from "../ui/status.tsx";
import "./run-bars.css";

const SLOTS = 20;

/** A bar for each run, the newest on the right: its height is the duration, and its colour the outcome. */
export function RunBars({ runs, tall }: { readonly runs: readonly Run[]; readonly tall?: boolean }): VNode {
  const longest = Math.max(1, ...runs.map((run) => run.duration));
  return (
    <div class={tall ? "run-bars run-bars-tall" : "run-bars"}>
      {Array.from({ length: SLOTS - runs.length }, () => (
        <span>
          <i />
        </span>
      ))}
      {runs.toReversed().map((run) => {
        const { label, tone } = STATUS_LOOKS[run.state];
        const words = `#${run.id} · ${label} · ${duration(run.duration)} · ${dayAndTime(Date.parse(run.startTime))}`;
        // The keyboard reaches the same executions by the job's table, without twenty stops in each row.
        return (
          <a
            key={run.id}
            href={href(["executions", run.id])}
            title={words}
            aria-label={words}
            data-tone={tone}
            tabIndex={-1}
          >
            <i style={{ height: `${(100 * run.duration) / longest}%` }} />
          </a>
        );
      })}
    </div>
  );
}
