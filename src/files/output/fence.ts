import type { StepScope } from "../../domain/scope.ts";
import { stagedOutputsOf } from "../../domain/staged-outputs.ts";
import { OwnershipLostError } from "../../errors/errors.ts";

/** Throws if the step has been claimed again. If it does not, any successor will find what is in a store by now. */
export async function checkOwnership(scope: StepScope): Promise<void> {
  if (await stagedOutputsOf(scope).isSuperseded(scope.step.epoch)) throw new OwnershipLostError();
}

/**
 * A store asks for the first block once it has begun an upload. So a process that has been replaced either sends no block,
 * or sends them to an upload that its successor removes.
 */
export async function* fenced<Block>(blocks: AsyncIterable<Block>, scope: StepScope): AsyncGenerator<Block> {
  await checkOwnership(scope);
  yield* blocks;
}
