import { checkMatcher, type SkipPolicy } from "../../domain/retry.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { milliseconds } from "../../values/duration.ts";
import { checkKeys, checkWhole } from "../../values/option-checks.ts";
import type { ChunkStep } from "../chunk-step.ts";

const MAX_CHUNK_SIZE = 1_000_000;
const MAX_CONCURRENCY = 100_000;
const MAX_THREADS = 1024;

const SCALING_OPTIONS = ["concurrency", "threads", "workers", "rateLimit", "throttle"];

export const CHUNK_OPTIONS = [
  "chunkSize",
  "commitAfter",
  "atomic",
  "skip",
  "retry",
  "failIfEmpty",
  "database",
  ...SCALING_OPTIONS,
];

export function checkChunkStep({ options, reader, writer, processors }: ChunkStep, what: string): void {
  const { chunkSize, commitAfter, atomic, skip, throttle } = options;
  if (typeof reader?.open !== "function") {
    throw new JobDefinitionError(`${what}: .read() takes a reader. Wrap an iterable in iterableReader(() => items).`);
  }
  if (typeof writer?.open !== "function")
    throw new JobDefinitionError(`${what}: .write() takes a writer or a function.`);
  if (chunkSize !== undefined) checkWhole(chunkSize, 1, MAX_CHUNK_SIZE, `${what}: chunkSize`);
  if (commitAfter !== undefined) milliseconds(commitAfter, `${what}: commitAfter`);
  if (commitAfter !== undefined && atomic) {
    throw new JobDefinitionError(`${what} is atomic, so it commits only at its end and cannot have commitAfter.`);
  }
  if (skip !== undefined) {
    checkKeys(skip, ["limit", "on"], `${what}: skip`);
    checkMatcher(skip.on, `${what}: skip`);
    checkSkipLimit(skip.limit, `${what}: skip.limit`);
  }
  if (throttle !== undefined && typeof throttle !== "function") {
    throw new JobDefinitionError(`${what}: throttle takes a function, as in () => "100ms".`);
  }
  if (throttle && atomic) {
    throw new JobDefinitionError(`${what} is atomic, so a throttle would wait with its transaction open.`);
  }
  checkScaling(options, what);
  if (options.rateLimit && processors.every(({ method }) => method === "validate")) {
    throw new JobDefinitionError(
      `${what}: rateLimit counts the calls of process, flatMap and processChunk, and the step has none. ` +
        "Make the limited call in one of those, or drop the option.",
    );
  }
}

function checkSkipLimit(limit: SkipPolicy["limit"], what: string): void {
  if (limit === Infinity) return;
  if (typeof limit !== "string") return checkWhole(limit, 0, Number.MAX_SAFE_INTEGER, what);
  if (/^(100|\d\d?(\.\d+)?)%$/.test(limit)) return;
  throw new JobDefinitionError(`${what} must be a whole number, or a share such as "0.5%", not "${limit}".`);
}

function checkScaling({ concurrency, threads, workers, rateLimit }: ChunkStep["options"], what: string): void {
  if (concurrency !== undefined) checkWhole(concurrency, 1, MAX_CONCURRENCY, `${what}: concurrency`);
  if (threads !== undefined) checkWhole(threads, 1, MAX_THREADS, `${what}: threads`);
  if (threads !== undefined && concurrency !== undefined && concurrency < threads) {
    throw new JobDefinitionError(
      `${what}: concurrency counts the items in hand in all threads together, so it must be at least ${threads}.`,
    );
  }
  if (workers !== undefined && workers?.type !== "remote") {
    throw new JobDefinitionError(`${what}: workers takes remote(…). For worker threads, give threads.`);
  }
  if (workers !== undefined && (threads !== undefined || rateLimit !== undefined)) {
    throw new JobDefinitionError(`${what} runs on remote workers, so it cannot have threads or a rateLimit.`);
  }
  if (rateLimit === undefined) return;
  if (typeof rateLimit !== "object" || rateLimit === null) {
    throw new JobDefinitionError(`${what}: rateLimit takes calls and a duration, as in { calls: 10, per: "1s" }.`);
  }
  checkKeys(rateLimit, ["calls", "per"], `${what}: rateLimit`);
  checkWhole(rateLimit.calls, 1, Number.MAX_SAFE_INTEGER, `${what}: rateLimit.calls`);
  milliseconds(rateLimit.per, `${what}: rateLimit.per`);
}
