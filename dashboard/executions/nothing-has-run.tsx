import type { VNode } from "preact";
import { Code } from "../ui/code.tsx";
import { Empty } from "../ui/notice.tsx";

export function NothingHasRun(): VNode {
  return (
    <Empty icon="list" title="Nothing has run yet">
      <p>A job that runs against this repository appears here at once, wherever it was started.</p>
      <Code what="command" text="npx batchwright run job.ts" />
    </Empty>
  );
}
