import type { VNode } from "preact";
import type { ExecutionDetail } from "../api/types.ts";
import { PACE, useLive } from "../api/use-live.ts";
import { href } from "../browser/route.ts";
import { Actions } from "../executions/actions.tsx";
import { ExecutionLink } from "../executions/links.tsx";
import { ParameterChips } from "../executions/parameter-chips.tsx";
import { Outcome } from "../executions/run-columns.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Page } from "../ui/page.tsx";
import { isActive } from "../ui/status.tsx";
import { Moment } from "../ui/time.tsx";
import { ExecutionTabs } from "./execution-tabs.tsx";
import { UndoActions } from "./undo.tsx";
import "./execution.css";

const EXECUTIONS = { label: "Executions", href: href(["executions"]) };

export function ExecutionPage({ id }: { readonly id: string }): VNode {
  const live = useLive<ExecutionDetail>(`executions/${id}`, ({ state }) =>
    isActive(state) ? PACE.quick : PACE.steady,
  );
  const execution = live.data;
  if (!execution) {
    return (
      <Page title={`Execution #${id}`} trail={[EXECUTIONS]}>
        <Loaded live={live}>{() => null}</Loaded>
      </Page>
    );
  }
  const { job, attempts, startTime, parameters, outer } = execution;
  const later = attempts.findIndex((attempt) => attempt.id === execution.id);
  return (
    <Page
      title={`${job} #${id}`}
      trail={[EXECUTIONS, { label: job, href: href(["executions"], { job }) }]}
      badges={
        <span role="status" aria-label="Status">
          <Outcome of={execution} />
        </span>
      }
      summary={
        <div class="row">
          <span>
            Started <Moment time={startTime} />
            {/* The API lists a hundred attempts at most, and beyond that their number is not known. */}
            {attempts.length > 1 &&
              attempts.length < 100 &&
              ` · attempt ${attempts.length - later} of ${attempts.length}`}
            {outer && (
              <>
                {` · step ${outer.step} of ${outer.job} `}
                <ExecutionLink id={outer.executionId} />
              </>
            )}
          </span>
          <ParameterChips parameters={parameters} />
        </div>
      }
      actions={
        <>
          <UndoActions execution={execution} />
          <Actions execution={execution} />
        </>
      }
    >
      <ExecutionTabs execution={execution} />
    </Page>
  );
}
