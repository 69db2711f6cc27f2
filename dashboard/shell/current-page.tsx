import type { VNode } from "preact";
import { href } from "../browser/route.ts";
import { ExecutionPage } from "../execution/execution-page.tsx";
import { ExecutionsPage } from "../executions/executions-page.tsx";
import { JobPage } from "../jobs/job-page.tsx";
import { JobsPage } from "../jobs/jobs-page.tsx";
import { OverviewPage } from "../overview/overview-page.tsx";
import { AlertsPage } from "../resources/alerts-page.tsx";
import { InboxesPage } from "../resources/inboxes-page.tsx";
import { LocksPage } from "../resources/locks-page.tsx";
import { SchedulesPage } from "../resources/schedules-page.tsx";
import { WorkersPage } from "../resources/workers-page.tsx";
import { LinkButton } from "../ui/button.tsx";
import { Card } from "../ui/card.tsx";
import { Empty } from "../ui/notice.tsx";
import { Page } from "../ui/page.tsx";

export function CurrentPage({ path: [section, name] }: { readonly path: readonly string[] }): VNode {
  switch (section) {
    case undefined:
      return <OverviewPage />;
    case "executions":
      if (name === undefined) return <ExecutionsPage />;
      return /^\d+$/.test(name) ? <ExecutionPage id={name} /> : <NoSuchPage />;
    case "jobs":
      return name === undefined ? <JobsPage /> : <JobPage name={name} />;
    case "schedules":
      return <SchedulesPage />;
    case "inboxes":
      return <InboxesPage />;
    case "workers":
      return <WorkersPage />;
    case "locks":
      return <LocksPage />;
    case "alerts":
      return <AlertsPage />;
    default:
      return <NoSuchPage />;
  }
}

function NoSuchPage(): VNode {
  return (
    <Page title="Not found">
      <Card>
        <Empty icon="search" title="There is no such page">
          <p>The link may have been cut short.</p>
          <LinkButton href={href([])}>Go to the overview</LinkButton>
        </Empty>
      </Card>
    </Page>
  );
}
