import type { VNode } from "preact";
import type { ExecutionDetail } from "../api/types.ts";
import { href, route } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { count, sum } from "../format/numbers.ts";
import { Tabs } from "../ui/page.tsx";
import { AttemptsTab } from "./attempts-tab.tsx";
import { ErrorsTab } from "./errors-tab.tsx";
import { LogTab } from "./log-tab.tsx";
import { partitionedSteps, PartitionsTab } from "./partitions-tab.tsx";
import { RejectsTab } from "./rejects-tab.tsx";
import { SummaryTab } from "./summary-tab.tsx";
import { ContextTab, ParametersTab } from "./value-tabs.tsx";

export function ExecutionTabs({ execution }: { readonly execution: ExecutionDetail }): VNode {
  const { id, failures, rejects, attempts, parameters } = execution;
  const partitions = sum(partitionedSteps(execution).flatMap((step) => Object.values(step.partitions ?? {})));
  const summary = { name: "", label: "Summary", View: SummaryTab, size: 0 };
  const tabs = [
    summary,
    { name: "log", label: "Log", View: LogTab, size: 0 },
    { name: "errors", label: "Errors", View: ErrorsTab, size: failures.length },
    { name: "rejects", label: "Rejects", View: RejectsTab, size: rejects },
    ...(partitions > 0 ? [{ name: "partitions", label: "Partitions", View: PartitionsTab, size: partitions }] : []),
    { name: "attempts", label: "Attempts", View: AttemptsTab, size: attempts.length },
    { name: "parameters", label: "Parameters", View: ParametersTab, size: parameters.length },
    { name: "context", label: "Context", View: ContextTab, size: 0 },
  ];
  const chosen = useStore(route).query.get("tab");
  const current = tabs.find(({ name }) => name === chosen) ?? summary;
  return (
    <>
      <Tabs
        label="Parts of the execution"
        tabs={tabs.map((tab) => ({
          label: tab.label,
          href: href(["executions", id], { tab: tab.name }),
          isCurrent: tab === current,
          count: tab.size > 0 ? count(tab.size) : undefined,
        }))}
      />
      <current.View execution={execution} />
    </>
  );
}
