import { milliseconds } from "../../domain/duration.ts";
import { checkMatcher } from "../../domain/error-kinds.ts";
import { JobDefinitionError } from "../../domain/errors.ts";
import type { ChunkStep } from "../chunk-step.ts";
import { checkKeys, checkWhole } from "./value-checks.ts";

const MAX_CHUNK_SIZE = 1_000_000;

export const CHUNK_OPTIONS = ["chunkSize", "commitAfter", "atomic", "skip", "retry", "database"];

export function checkChunkStep({ options, reader, writer }: ChunkStep, what: string): void {
  const { chunkSize, commitAfter, atomic, skip } = options;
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
    if (skip.limit !== Infinity) checkWhole(skip.limit, 0, Number.MAX_SAFE_INTEGER, `${what}: skip.limit`);
  }
}
