import type { ChunkStep } from "../../definition/chunk-step.ts";
import { importJob, stepAt } from "../../definition/step-address.ts";
import { settled } from "../../runtime/awaitable.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { createLog } from "../../secrets/log.ts";
import { turnScope } from "../../item/rate-limit.ts";
import { borrowDatabases, type PoolCalls, type ProcessorCalls, type ThreadSetUp } from "./thread-pool.ts";
import { serveRequest, type ProcessAnswer, type ServingScope } from "./transport.ts";
import { serveThread } from "./thread.ts";

// Where each thread of a step with `threads` starts.

interface Rebuilt {
  readonly step: ChunkStep;
  readonly serving: Omit<ServingScope, "signal">;
}

let rebuilt: Promise<Rebuilt>;
let latest: Promise<void> | undefined;

const parent = serveThread<PoolCalls>({
  setUp(setUp) {
    // Requests report its failure.
    void settled((rebuilt = rebuild(setUp)));
  },
  async process(request, signal) {
    const { step, serving } = await rebuilt;
    const serve = (): Promise<ProcessAnswer> => serveRequest(step, request, { ...serving, signal });
    if (step.options.concurrency !== undefined) return serve();
    const answer = latest ? latest.then(serve) : serve();
    latest = settled(answer);
    return answer;
  },
} satisfies ProcessorCalls);

async function rebuild({ address, dialects }: ThreadSetUp): Promise<Rebuilt> {
  const step = stepAt(await importJob(address), address);
  if (step.type !== "chunk") throw new JobDefinitionError(`In a thread, "${step.name}" is no longer a chunk step.`);
  const serving = {
    params: address.params,
    log: createLog(parent.log, {}),
    ...borrowDatabases(parent.call, dialects, step.options.database),
    ...turnScope((signal) => parent.call("takeTurn", undefined, signal)),
  };
  return { step, serving };
}
