import type { VNode } from "preact";
import type { Owed } from "../api/types.ts";
import { JobLink, RunLink } from "../executions/links.tsx";
import { Card } from "../ui/card.tsx";
import { StatusIcon } from "../ui/status.tsx";
import { Ago } from "../ui/time.tsx";

/** Work that was accepted and is not being done, each with its reason. */
export function Waiting({ owed }: { readonly owed: readonly Owed[] }): VNode {
  return (
    <Card title="Waiting">
      <ul class="divided">
        {owed.map(({ job, executionId, since, what, reason }) => (
          <li class="entry" key={JSON.stringify([job, executionId, what])}>
            <StatusIcon status="STOPPED" />
            <div class="row entry-heading">
              <h3>{executionId === null ? <JobLink name={job} /> : <RunLink job={job} id={executionId} />}</h3>
              <span class="faint">
                began to wait <Ago time={since} />
              </span>
            </div>
            <p class="entry-body">
              {what} {reason}
            </p>
          </li>
        ))}
      </ul>
    </Card>
  );
}
