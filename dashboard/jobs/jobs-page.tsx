import type { VNode } from "preact";
import type { Overview } from "../api/types.ts";
import { useLive } from "../api/use-live.ts";
import { Card } from "../ui/card.tsx";
import { Code } from "../ui/code.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";
import { JobsTable } from "./jobs-table.tsx";

export function JobsPage(): VNode {
  const live = useLive<Overview>("overview");
  return (
    <Page title="Jobs" summary="What this server can launch, and what else has run against its repository.">
      <Loaded live={live}>
        {({ jobs }) => {
          const registered = jobs.filter((job) => job.registered);
          const others = jobs.filter((job) => !job.registered);
          return (
            <>
              <Card title="Registered">
                {registered.length > 0 ? (
                  <JobsTable jobs={registered} launches />
                ) : (
                  <NotRegistered title="No job is registered" />
                )}
              </Card>
              {others.length > 0 && (
                <Card title="Run elsewhere" note="This server does not have their files.">
                  <JobsTable jobs={others} />
                </Card>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

export function NotRegistered({ title }: { readonly title: string }): VNode {
  return (
    <Empty icon="layers" title={title}>
      <p>To launch and restart a job from here, give its file to the server.</p>
      <Code what="command" text="npx batchwright serve job.ts" />
    </Empty>
  );
}
