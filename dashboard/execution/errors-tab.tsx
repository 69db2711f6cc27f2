import type { VNode } from "preact";
import { Card } from "../ui/card.tsx";
import { Empty } from "../ui/notice.tsx";
import { FailureCard } from "./failure.tsx";
import type { TabProps } from "./tab.ts";

export function ErrorsTab({ execution: { failures } }: TabProps): VNode {
  if (failures.length === 0) {
    return (
      <Card>
        <Empty icon="done" title="No errors">
          <p>Nothing has failed a step in this attempt. Records that were skipped are under Rejects.</p>
        </Empty>
      </Card>
    );
  }
  return (
    <>
      {failures.map((failure) => (
        <FailureCard failure={failure} />
      ))}
    </>
  );
}
