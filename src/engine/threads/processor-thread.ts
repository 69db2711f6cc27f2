import type { ChunkStep } from "../../definition/chunk-step.ts";
import { storedParameters } from "../../definition/job.ts";
import { importJob, stepAt } from "../../definition/step-address.ts";
import { settled } from "../../runtime/awaitable.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { createLog } from "../../secrets/log.ts";
import { turnScope } from "../../item/rate-limit.ts";
import { borrowDatabases, type PoolCalls, type ProcessorCalls, type ThreadSetUp } from "./thread-pool.ts";
import { serveRequest, turns, type ServingScope } from "./transport.ts";
import { serveThread } from "./thread.ts";

// Where each thread of a step with `threads` starts.

interface Rebuilt {
  readonly step: ChunkStep;
  readonly serving: Omit<ServingScope, "signal">;
}

let rebuilt: Promise<Rebuilt>;
const inTurn = turns();

const parent = serveThread<PoolCalls>({
  setUp(setUp) {
    // Requests report its failure.
    void settled((rebuilt = rebuild(setUp)));
  },
  async process(request, signal) {
    const { step, serving } = await rebuilt;
    return inTurn(step, () => serveRequest(step, request, { ...serving, signal }));
  },
} satisfies ProcessorCalls);

async function rebuild({ address, code, dialects }: ThreadSetUp): Promise<Rebuilt> {
  const job = await importJob(address, code);
  // Each thread has its own list of the credentials in the parameters, which this fills.
  storedParameters(job, address.params);
  const step = stepAt(job, address);
  if (step.type !== "chunk") throw new JobDefinitionError(`In a thread, "${step.name}" is no longer a chunk step.`);
  const serving = {
    params: address.params,
    log: createLog(parent.log, {}),
    ...borrowDatabases(parent.call, dialects, step.options.database),
    ...turnScope((signal) => parent.call("takeTurn", undefined, signal)),
  };
  return { step, serving };
}
