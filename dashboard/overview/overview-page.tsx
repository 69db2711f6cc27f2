import type { VNode } from "preact";
import type { Overview } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { NothingHasRun } from "../executions/nothing-has-run.tsx";
import { count, counted } from "../format/numbers.ts";
import { JobsTable } from "../jobs/jobs-table.tsx";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { Attention, attentionCount } from "./attention.tsx";
import { Running } from "./running.tsx";
import { Waiting } from "./waiting.tsx";
import "./overview.css";

export function OverviewPage(): VNode {
  const live = useLive<Overview>("overview", ({ running }) => (running.length > 0 ? PACE.quick : PACE.steady));
  return (
    <Page title="Overview" summary={<span role="status">{live.data ? summarize(live.data) : "\u00A0"}</span>}>
      <Loaded live={live}>
        {(overview) => (
          <>
            {needsAttention(overview) && <Attention overview={overview} />}
            {!needsAttention(overview) &&
              overview.owed.length === 0 &&
              overview.jobs.some(({ recent }) => recent.length > 0) && (
                <Notice tone="good" icon="done">
                  <strong>Nothing needs attention.</strong> No execution is waiting to be restarted.
                </Notice>
              )}
            {overview.running.length > 0 && <Running executions={overview.running} />}
            {overview.owed.length > 0 && <Waiting owed={overview.owed} />}
            <Card title="Jobs">
              {overview.jobs.length > 0 ? <JobsTable jobs={overview.jobs} /> : <NothingHasRun />}
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function needsAttention({ failures, stuckSchedules }: Overview): boolean {
  return failures.length + stuckSchedules.length > 0;
}

function summarize(overview: Overview): string {
  const { running, jobs } = overview;
  const many = attentionCount(overview);
  const attention = `${many} ${many === "1" ? "needs" : "need"} attention`;
  return `${attention} · ${count(running.length)} running · ${counted(jobs.length, "job")}`;
}
