import type { ChunkStepOptions } from "../../definition/chunk-step.ts";
import { modulePath, type StepAddress } from "../../definition/step-address.ts";
import type { DialectName } from "../../domain/transaction.ts";
import { takeTurn } from "../../item/rate-limit.ts";
import type { StepRun } from "../step-run.ts";
import { offerLookUps, type LookUps } from "./look-ups.ts";
import { Thread } from "./thread.ts";
import type { ProcessAnswer, ProcessRequest, Transport } from "./transport.ts";

export interface ThreadSetUp {
  readonly address: StepAddress;
  readonly dialects: Readonly<Record<"database" | "target", DialectName>>;
}

/** What a processor thread does for its pool. */
export interface ProcessorCalls {
  setUp(setUp: ThreadSetUp): void;
  process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer>;
}

/** What the pool does for its threads. */
export interface PoolCalls extends LookUps {
  takeTurn(nothing: undefined, signal: AbortSignal): Promise<void> | undefined;
}

/** Worker threads that have each built the step again, for as long as it runs. */
export class ThreadPool implements Transport {
  readonly lanes: number;
  readonly requestMs = 25;
  readonly #threads: readonly Thread<ProcessorCalls>[];
  readonly #lookUps: ReturnType<typeof offerLookUps>;

  constructor({ address, scope, windingDown }: StepRun, size: number, { rateLimit }: ChunkStepOptions) {
    // A job that threads could not load is refused before any is started.
    modulePath(address);
    const setUp: ThreadSetUp = {
      address,
      dialects: { database: scope.database.dialect, target: scope.target.dialect },
    };
    this.#lookUps = offerLookUps(scope);
    const offers: PoolCalls = {
      ...this.#lookUps.calls,
      takeTurn: (_, signal) => rateLimit && takeTurn(rateLimit, signal, windingDown),
    };
    // Each thread has its next request at hand, so that it works on while this one writes.
    this.lanes = 2 * size;
    this.#threads = Array.from({ length: size }, () => {
      const thread = new Thread<ProcessorCalls>("processor", {
        title: `A thread of step "${scope.step.name}"`,
        log: ({ level, message, fields }) => scope.log[level](message, fields),
        offers,
      });
      thread.call("setUp", setUp).catch((error: Error) => thread.break(error));
      return thread;
    });
  }

  process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer> {
    const idlest = this.#threads.reduce((best, next) => (next.load < best.load ? next : best));
    return idlest.call("process", request, signal);
  }

  async close(): Promise<void> {
    await Promise.all(this.#threads.map((thread) => thread.close()));
    await this.#lookUps.close();
  }
}
