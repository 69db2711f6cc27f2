import type { StepScope } from "../domain/scope.ts";

const WRITES_IDEMPOTENTLY = Symbol.for("batchwright.writesIdempotently");

/** The part of a reader's scope that says whether its step's writer is `idempotent`. */
export function idempotentScope(isIdempotent: boolean): object {
  return { [WRITES_IDEMPOTENTLY]: isIdempotent };
}

export function writesIdempotently(scope: StepScope): boolean {
  return Reflect.get(scope, WRITES_IDEMPOTENTLY) === true;
}
