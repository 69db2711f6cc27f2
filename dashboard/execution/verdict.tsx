import type { VNode } from "preact";
import { href } from "../browser/route.ts";
import { LinkButton } from "../ui/button.tsx";
import { Notice } from "../ui/notice.tsx";
import { isActive, STATUS_LOOKS } from "../ui/status.tsx";
import { Explanation, MoreErrors, RestartHint } from "./explanation.tsx";
import { FailureCard, mainFailure } from "./failure.tsx";
import type { TabProps } from "./tab.ts";

/** What went wrong, if anything did, and what has become of the instance since. */
export function Verdict({ execution }: TabProps): VNode | null {
  const {
    state,
    isLatest,
    attempts: [latest],
  } = execution;
  if (isActive(state) || state === "COMPLETED") return null;
  const failure = state === "FAILED" || state === "ABANDONED" ? mainFailure(execution) : undefined;
  const { tone, icon } = STATUS_LOOKS[state];
  return (
    <>
      {!isLatest && latest && (
        <Notice
          tone="neutral"
          action={<LinkButton href={href(["executions", latest.id])}>Open #{latest.id}</LinkButton>}
        >
          This attempt has been resumed. The latest one is{" "}
          <strong>{STATUS_LOOKS[latest.state].label.toLowerCase()}</strong>.
        </Notice>
      )}
      {failure ? (
        <FailureCard failure={failure}>
          <MoreErrors execution={execution} />
        </FailureCard>
      ) : (
        <Notice tone={tone} icon={icon}>
          <Explanation execution={execution} />
        </Notice>
      )}
      <RestartHint execution={execution} />
    </>
  );
}
