import type { Launched } from "../api/types.ts";
import { go, href, route } from "../browser/route.ts";
import { showStarted } from "../ui/toast.tsx";

/** Starts an execution and opens it. Whoever has gone to another page meanwhile stays there, and is told. */
export async function openStarted(job: string, start: () => Promise<Launched>): Promise<void> {
  const from = route.get();
  const { executionId } = await start();
  if (route.get() === from) go(href(["executions", executionId]));
  else showStarted(job, executionId);
}
