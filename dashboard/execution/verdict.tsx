import type { VNode } from "preact";
import { href } from "../browser/route.ts";
import { LinkButton } from "../ui/button.tsx";
import { Notice } from "../ui/notice.tsx";
import { isActive, STATUS_LOOKS } from "../ui/status.tsx";
import { AwaitedLocks, Explanation, FailureOrigin, MoreErrors, RestartHint, UnfinishedNested } from "./explanation.tsx";
import { FailureCard } from "./failure.tsx";
import type { TabProps } from "./tab.ts";

/** What went wrong, if anything did, and what has become of the instance since. */
export function Verdict({ execution }: TabProps): VNode | null {
  const {
    state,
    isLatest,
    waitsFor,
    mainFailures,
    attempts: [latest],
  } = execution;
  if (waitsFor.length > 0) {
    return (
      <Notice tone="warn" icon="waiting">
        <AwaitedLocks execution={execution} />
      </Notice>
    );
  }
  if (isActive(state) || state === "COMPLETED") return null;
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
      {mainFailures.length > 0 ? (
        mainFailures.map((failure, index) => (
          <FailureCard failure={failure}>
            <FailureOrigin failure={failure} of={execution} />
            {index === mainFailures.length - 1 && <MoreErrors execution={execution} />}
          </FailureCard>
        ))
      ) : (
        <Notice tone={tone} icon={icon}>
          <Explanation execution={execution} />
          <UnfinishedNested execution={execution} />
        </Notice>
      )}
      <RestartHint execution={execution} />
    </>
  );
}
