import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useIsReadOnly } from "../api/info.ts";
import type { DryRun, ExecutionSummary, Items, RegisteredJob } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { address, href } from "../browser/route.ts";
import { RunBars } from "../charts/run-bars.tsx";
import { ExecutionsTable, paceOfList } from "../executions/executions-table.tsx";
import { duration } from "../format/times.ts";
import { DryRunReport } from "../launch/dry-run-report.tsx";
import { LaunchForm } from "../launch/launch-form.tsx";
import { LinkButton } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Stats } from "../ui/stats.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { DaysCalendar } from "./calendar.tsx";
import { NotRegistered } from "./jobs-page.tsx";
import { Trend, Typical } from "./jobs-table.tsx";
import { Watermarks } from "./watermarks.tsx";
import "./job-page.css";

export function JobPage({ name }: { readonly name: string }): VNode {
  const jobs = useLive<Items<RegisteredJob>>("jobs", PACE.slow);
  const recent = useLive(address(["executions"], { job: name, limit: 20 }), paceOfList);
  const [dryRun, setDryRun] = useState<DryRun>();
  const isRegistered = jobs.data?.items.some((each) => each.name === name) ?? false;
  const isReadOnly = useIsReadOnly();
  return (
    <Page title={name} trail={[{ label: "Jobs", href: href(["jobs"]) }]}>
      <div class="job-columns">
        <Loaded live={jobs}>
          {({ items }) => {
            const job = items.find((each) => each.name === name);
            return (
              <Card title="Launch">
                {job ? (
                  <LaunchForm job={job} onDryRun={setDryRun} />
                ) : (
                  <NotRegistered title="This job is not registered" />
                )}
              </Card>
            );
          }}
        </Loaded>
        {dryRun?.job === name ? (
          <DryRunReport report={dryRun} onClose={() => setDryRun(undefined)} />
        ) : (
          <div class="stack">
            <DaysCalendar job={name} mayBackfill={isRegistered && isReadOnly === false} />
            <Loaded live={recent}>{({ items }) => <History name={name} executions={items} />}</Loaded>
          </div>
        )}
      </div>
      <Watermarks job={name} />
    </Page>
  );
}

function History({
  name,
  executions,
}: {
  readonly name: string;
  readonly executions: readonly ExecutionSummary[];
}): VNode {
  if (executions.length === 0) {
    return (
      <Card title="Recent executions">
        <Empty icon="list" title="It has not run yet" />
      </Card>
    );
  }
  const completed = executions.filter(({ state }) => state === "COMPLETED").length;
  const all = <LinkButton href={href(["executions"], { job: name })}>Search all</LinkButton>;
  return (
    <div class="stack">
      <Card>
        <Stats
          of={[
            { label: "Completed", value: `${completed} of ${executions.length}` },
            { label: "Typical duration", value: <Typical runs={executions} /> },
            { label: "Trend", value: <Trend runs={executions} /> },
          ]}
        />
        <div class="card-body job-trend">
          <p class="faint">
            Duration of each run, up to {duration(Math.max(...executions.map((each) => each.duration)))}
          </p>
          <RunBars runs={executions} tall />
        </div>
      </Card>
      <Card title="Recent executions" tools={all}>
        <ExecutionsTable executions={executions} ofOneJob />
      </Card>
    </div>
  );
}
